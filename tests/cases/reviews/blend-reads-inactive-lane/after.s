.text
.globl k
.p2align 8
.type k,@function
k:
	s_mov_b32 exec_lo, -1
	v_mov_b32 v2, 1
	s_mov_b32 exec_lo, 1
	v_mov_b32 v2, v3
	exp dual_src_blend0 v2, v2, v2, v2
	exp dual_src_blend1 v2, v2, v2, v2 done
	s_endpgm
