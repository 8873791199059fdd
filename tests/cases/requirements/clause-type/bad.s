k:
	s_clause 1
	global_load_b32 v0, v[100:101], off
	global_store_b32 v[100:101], v1, off
	s_endpgm
