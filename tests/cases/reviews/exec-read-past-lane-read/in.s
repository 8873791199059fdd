.text
.globl k
.type k,@function
k:
	s_mov_b32 s0, exec_lo
	v_readfirstlane_b32 s1, v0
	v_cmpx_eq_u32 v0, v1
	s_endpgm
