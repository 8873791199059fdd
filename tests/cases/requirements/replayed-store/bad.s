k:
	global_wb
	v_nop
	s_wait_storecnt 0
	global_load_b32 v0, v[2:3], off
	global_store_b32 v[4:5], v1, off scope:SCOPE_DEV
	s_endpgm
