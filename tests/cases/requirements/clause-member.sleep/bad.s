k:
	s_clause 2
	global_load_b32 v0, v[100:101], off
	s_sleep 1
	global_load_b32 v1, v[100:101], off
	s_endpgm
