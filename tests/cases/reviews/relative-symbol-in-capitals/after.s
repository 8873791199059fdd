	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_getpc_b64 s[8:9]
	s_nop 0
	s_add_u32 s8, s8, t@REL32@LO+4
	s_addc_u32 s9, s9, t@REL32@HI+12
	global_store_dword v0, v1, s[8:9]
	s_endpgm
	.data
t:
	.zero 64
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 48
	.amdhsa_accum_offset 64
	
	.end_amdhsa_kernel
