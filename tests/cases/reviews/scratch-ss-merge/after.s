.text
.globl k
.type k,@function
k:
	scratch_load_b128 v[0:3], off, s1 offset:4
	s_waitcnt vmcnt(0)
	global_store_b128 v[10:11], v[0:3], off
	s_endpgm
