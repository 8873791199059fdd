	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_endpgm
	.globl j
	.type j,@function
j:
	v_mov_b32 v0, 1
	s_endpgm
	.rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 64
	.amdhsa_accum_offset 64
	.end_amdhsa_kernel
	.p2align 6
	.amdhsa_kernel j
	.amdhsa_next_free_vgpr 8
	.amdhsa_next_free_sgpr 8
	.amdhsa_accum_offset 4
	.end_amdhsa_kernel
