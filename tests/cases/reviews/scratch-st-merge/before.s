.text
.globl k
.type k,@function
k:
	scratch_load_b32 v0, off, off offset:4
	scratch_load_b32 v1, off, off offset:8
	scratch_load_b32 v2, off, off offset:12
	scratch_load_b32 v3, off, off offset:16
	s_wait_loadcnt 0
	global_store_b128 v[10:11], v[0:3], off
	s_endpgm
