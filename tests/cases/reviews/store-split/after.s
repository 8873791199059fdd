	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	global_store_dword v0, v2, s[0:1]
	global_store_dword v0, v3, s[0:1] offset:4
	s_endpgm
	
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 48
	.amdhsa_accum_offset 64
	
	.end_amdhsa_kernel
