k:
	global_wb
	v_nop
	global_load_b32 v0, v[2:3], off
	s_endpgm
