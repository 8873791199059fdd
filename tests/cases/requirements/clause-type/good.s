k:
	s_clause 1
	global_load_b32 v0, v[100:101], off
	global_load_b32 v1, v[100:101], off
	s_endpgm
