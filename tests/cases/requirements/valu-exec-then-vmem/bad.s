k:
	v_cmpx_eq_u32 vcc, v0, v1
	s_nop 3
	global_load_dword v0, v[2:3], off
	s_endpgm
