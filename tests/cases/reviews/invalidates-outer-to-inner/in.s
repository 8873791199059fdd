.text
.globl k
.type k,@function
k:
	buffer_gl0_inv
	buffer_gl1_inv
	buffer_gl0_inv
	global_load_dword v0, v[4:5], off
	s_waitcnt vmcnt(0)
	global_store_dword v[10:11], v0, off
	s_endpgm
