k:
	v_writelane_b32 v9, s0, 0
	s_nop 0
	image_sample v0, [v1, v3], s[0:7], s[8:11] dmask:0x1 dim:SQ_RSRC_IMG_2D
	s_endpgm
