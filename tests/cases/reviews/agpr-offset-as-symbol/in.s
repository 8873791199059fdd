	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.set NV, 12
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	global_load_dword a0, v0, s[0:1]
	v_mov_b32 v1, v12
	s_waitcnt 0
	s_endpgm
	
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 76
	.amdhsa_next_free_sgpr 48
	.amdhsa_accum_offset NV
	
	.end_amdhsa_kernel
