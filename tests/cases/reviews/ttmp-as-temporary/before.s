	.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_mov_b32 s4, 5
	v_mov_b32 v1, s4
	global_store_dword v0, v1, s[2:3]
	s_endpgm
	
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 64
	.amdhsa_next_free_sgpr 48
	
	.end_amdhsa_kernel
