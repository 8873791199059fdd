	.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
	.set HW_REG_MODE, 2
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_setreg_b32 hwreg(HW_REG_MODE,0,4), s0
	s_getreg_b32 s1, hwreg(1,0,4)
	s_endpgm
	
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 64
	.amdhsa_next_free_sgpr 48
	
	.end_amdhsa_kernel
