	.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	.set X, A
	s_mov_b32 s4, X
	.set X, B
	s_mov_b32 s5, X
	v_mov_b32 v1, s5
	global_store_dword v0, v1, s[2:3]
	s_endpgm
	.set A, 256
	.set B, 512
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 64
	.amdhsa_next_free_sgpr 48
	
	.end_amdhsa_kernel
