k:
	global_load_b32 v0, v[2:3], off
	s_waitcnt vmcnt(0)
	s_waitcnt_depctr depctr_vm_vsrc(0)
	lds_param_load v2, attr0.x wait_vdst:0
	s_endpgm
