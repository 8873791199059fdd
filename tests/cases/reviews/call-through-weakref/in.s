	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.weakref al, g
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_getpc_b64 s[8:9]
	s_add_u32 s8, s8, al@rel32@lo+4
	s_addc_u32 s9, s9, al@rel32@hi+12
	v_readfirstlane_b32 s4, v0
	s_swappc_b64 s[30:31], s[8:9]
	s_endpgm
	.type g,@function
g:
	s_waitcnt 0
	global_load_dword v1, v0, s[4:5]
	s_waitcnt 0
	s_setpc_b64 s[30:31]
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 48
	.amdhsa_accum_offset 64
	
	.end_amdhsa_kernel
