	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	global_load_dword v1, v[2:3], off
	.section .text,"ax",@progbits,unique,1
	s_waitcnt vmcnt(0)
	.text
	v_mov_b32 v0, v1
	s_endpgm
	.rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 64
	.amdhsa_accum_offset 64
	.end_amdhsa_kernel
