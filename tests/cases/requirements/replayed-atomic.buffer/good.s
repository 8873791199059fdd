k:
	global_wb
	v_nop
	s_wait_storecnt 0
	global_load_b32 v0, v[2:3], off
	s_wait_xcnt 0
	buffer_atomic_add_u32 v1, off, s[0:3], null
	s_endpgm
