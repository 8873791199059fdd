.text
.globl k
.type k,@function
k:
	scratch_load_b32 v0, off, s1 offset:4
	scratch_load_b32 v1, off, s1 offset:8
	scratch_load_b32 v2, off, s1 offset:12
	scratch_load_b32 v3, off, s1 offset:16
	s_waitcnt vmcnt(0)
	global_store_b128 v[10:11], v[0:3], off
	s_endpgm
