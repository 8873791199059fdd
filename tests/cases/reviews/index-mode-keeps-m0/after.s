	.text
	.globl k
	.type k,@function
k:
	s_mov_b32 m0, 2
	s_mov_b32 s9, 0
	s_set_gpr_idx_mode gpr_idx()
	s_mov_b32 s8, 0
	v_mov_b32 v2, m0
	global_store_dword v[0:1], v2, off
	s_endpgm
