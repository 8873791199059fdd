k:
	s_clause 2
	global_load_b32 v0, v[100:101], off
	s_wait_loadcnt 0
	global_load_b32 v1, v[100:101], off
	s_endpgm
