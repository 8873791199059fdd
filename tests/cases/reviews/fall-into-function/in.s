	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	v_readfirstlane_b32 s4, v0
	
	.size k, .-k
	.type g,@function
g:
	global_load_dword v1, v0, s[4:5]
	s_endpgm
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 48
	.amdhsa_accum_offset 64
	
	.end_amdhsa_kernel
