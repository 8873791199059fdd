	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_clause 1
	.p2align 4
	global_load_b32 v1, v0, s[0:1]
	global_load_b32 v2, v0, s[2:3]
	s_endpgm
	
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 64
	.amdhsa_next_free_sgpr 48
	
	.end_amdhsa_kernel
