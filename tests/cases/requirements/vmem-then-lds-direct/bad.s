k:
	global_store_b32 v[2:3], v0, off
	s_waitcnt vmcnt(0)
	lds_param_load v0, attr0.x wait_vdst:0
	s_endpgm
