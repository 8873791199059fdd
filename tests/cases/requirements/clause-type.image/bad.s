k:
	s_clause 1
	global_load_b32 v4, v[100:101], off
	image_load v0, v1, s[0:7] dmask:0x1 dim:SQ_RSRC_IMG_1D
	s_endpgm
