	.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	v_mov_b32 v1, s8
	s_getpc_b64 s[8:9]
	s_add_u32 s8, s8, t@rel32@lo+1*4
	s_addc_u32 s9, s9, t@rel32@hi+3*4
	global_store_b32 v0, v1, s[8:9]
	s_endpgm
	.data
t:
	.zero 64
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 64
	.amdhsa_next_free_sgpr 48
	.amdhsa_wavefront_size32 1
	.end_amdhsa_kernel
