	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_getpc_b64 s[8:9]
	s_add_u32 s8, s8, al@rel32@lo+4
	s_addc_u32 s9, s9, al@rel32@hi+12
	s_swappc_b64 s[30:31], s[8:9]
	global_store_dword v0, v1, s[2:3]
	s_endpgm
	.size k, .-k
	.type g,@function
g:
	s_waitcnt 0
	v_mov_b32 v1, 1
	s_setpc_b64 s[30:31]
	.size g, .-g
al:
	.type h,@function
h:
	s_waitcnt 0
	v_mov_b32 v1, 2
	s_setpc_b64 s[30:31]
	.size h, .-h
	.text
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 48
	.amdhsa_accum_offset 64
	
	.end_amdhsa_kernel
