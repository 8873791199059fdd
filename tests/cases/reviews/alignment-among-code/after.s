	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_getpc_b64 s[0:1]
	s_add_u32 s0, s0, tab@rel32@lo+4
	s_addc_u32 s1, s1, tab@rel32@hi+12
	s_load_dword s2, s[0:1], 4
	s_waitcnt lgkmcnt(0)
	v_mov_b32 v0, s2
	global_store_dword v[10:11], v0, off
	s_endpgm
.Le:
	.size k, .Le-k
	.p2align 6
tab:
	.long 1
	.p2align 4
	.long 2
	.rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 64
	.amdhsa_accum_offset 64
	.end_amdhsa_kernel
