k:
	s_clause 1
	global_load_b32 v4, v[100:101], off
	buffer_load_b32 v0, off, s[0:3], 0
	s_endpgm
