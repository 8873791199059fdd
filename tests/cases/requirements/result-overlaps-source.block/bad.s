k:
	global_wb
	v_nop
	s_wait_storecnt 0
	global_load_block v[0:31], v[2:3], off
	s_endpgm
