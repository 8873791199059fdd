k:
	global_wb
	v_nop
	s_wait_storecnt 0
	global_load_b32 v0, v[2:3], off
	s_wait_xcnt 0
	flat_atomic_add_u32 v[4:5], v1
	flat_atomic_add_u32 v[6:7], v1
	s_endpgm
