k:
	s_nop 0
	s_clause 2
	global_load_b32 v0, v[100:101], off
	global_load_b32 v1, v[100:101], off
	global_load_b32 v2, v[100:101], off
	s_endpgm
