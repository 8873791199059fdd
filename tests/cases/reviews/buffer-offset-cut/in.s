	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_mov_b32 m0, 0
	s_nop 0
	buffer_load_dword v0, s[0:3], 0 offen offset:4096 lds
	v_mov_b32 v1, 0
	ds_read_b32 v2, v1
	s_waitcnt 0
	s_endpgm
	
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 48
	.amdhsa_accum_offset 64
	
	.end_amdhsa_kernel
