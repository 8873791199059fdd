k:
	image_sample v0, v1, s[0:7], s[8:11] dmask:0x1 dim:SQ_RSRC_IMG_1D
	global_load_b32 v4, v[2:3], off
	s_waitcnt vmcnt(1)
	v_mov_b32 v5, v0
	s_endpgm
