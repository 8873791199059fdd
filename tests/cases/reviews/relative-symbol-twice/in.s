	.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_getpc_b64 s[8:9]
	s_mov_b32 s4, t@rel32@lo
	s_mov_b32 s5, t@rel32@lo
	s_cmp_lg_u32 s4, s5
	global_load_dword v11, v0, s[0:1]
	s_cbranch_scc1 .L1
	s_waitcnt 0
.L1:
	v_mov_b32 v12, v11
	s_endpgm
	
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 64
	.amdhsa_next_free_sgpr 48
	
	.end_amdhsa_kernel
