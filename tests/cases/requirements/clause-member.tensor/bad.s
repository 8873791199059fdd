k:
	global_wb
	v_nop
	s_wait_storecnt 0
	s_clause 2
	global_load_b32 v0, v[100:101], off
	global_load_b32 v1, v[100:101], off
	tensor_load_to_lds s[0:3], s[4:11]
	s_wait_tensorcnt 0
	s_endpgm
