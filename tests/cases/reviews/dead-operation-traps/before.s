	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	v_rcp_f32 v1, 1.0
	v_mov_b32 v1, 0
	s_call_b64 s[30:31], g
	v_mov_b32 v1, s4
	global_store_dword v0, v1, s[2:3]
	s_endpgm
g:
	s_waitcnt 0
	s_getreg_b32 s4, hwreg(HW_REG_TRAPSTS)
	s_setpc_b64 s[30:31]
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 48
	.amdhsa_accum_offset 64
	
	.end_amdhsa_kernel
