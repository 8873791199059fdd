	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	global_load_dword v1, v0, s[0:1]
	.section .rodata
	.pushsection .data
	.section .bss
	.popsection
	.previous
	v_add_u32 v2, v1, v1
	.text
	s_waitcnt vmcnt(0)
	s_endpgm
	
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 48
	.amdhsa_accum_offset 64
	
	.end_amdhsa_kernel
