k:
	global_wb
	v_nop
	s_wait_storecnt 0
	s_clause 1
	global_load_b32 v0, v[100:101], off
	flat_load_b32 v1, v[100:101]
	s_endpgm
