	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_getpc_b64 s[0:1]
	s_add_u32 s0, s0, tab@rel32@lo+4
	s_addc_u32 s1, s1, tab@rel32@hi+12
	s_load_dword s2, s[0:1], 0
	s_waitcnt lgkmcnt(0)
	v_mov_b32 v0, s2
	s_nop 7
	global_store_dwordx2 v[10:11], v[0:1], off
	s_endpgm
	.data
tab:
	.byte ';', 1
	.rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 64
	.amdhsa_accum_offset 64
	.end_amdhsa_kernel
