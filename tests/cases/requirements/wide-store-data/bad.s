k:
	image_store v[0:3], v4, s[0:7] dmask:0xf unorm r128
	v_mov_b32 v1, 0
	s_endpgm
