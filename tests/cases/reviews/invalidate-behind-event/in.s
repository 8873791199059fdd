	.text
ps:
	s_wait_event 0
	buffer_gl0_inv
	global_load_b32 v0, v[2:3], off
	s_waitcnt vmcnt(0)
	global_store_b32 v[4:5], v0, off
	s_endpgm
