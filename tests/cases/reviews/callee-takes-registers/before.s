	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_call_b64 s[30:31], g
	global_store_dword v0, v1, s[2:3]
	s_endpgm
g:
	s_waitcnt 0
	v_mov_b32 v1, v2
	s_setpc_b64 s[30:31]
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 68
	.amdhsa_next_free_sgpr 48
	.amdhsa_accum_offset 4
	
	.end_amdhsa_kernel
