k:
	global_load_b32 v0, v[2:3], off
	s_endpgm
