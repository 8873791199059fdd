k:
	s_clause 2
	global_load_dword v0, v[2:3], off
	global_load_dword v1, v[2:3], off
	s_mov_b32 s0, 0
	s_endpgm
