.text
.globl k
.type k,@function
k:
	s_mov_b32 s1, 1
	v_mov_b32 v1, s1
	scratch_load_b32 v0, v1, off
	s_waitcnt vmcnt(0)
	global_store_b32 v[10:11], v0, off
	s_endpgm
