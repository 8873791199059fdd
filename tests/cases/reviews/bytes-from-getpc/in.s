	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_getpc_b64 s[0:1]
	s_load_dword s2, s[0:1], 36
	s_waitcnt lgkmcnt(0)
	s_waitcnt lgkmcnt(0)
	s_waitcnt vmcnt(0)
	v_mov_b32 v1, s2
	global_store_dword v[10:11], v1, off
	s_endpgm
	.long 5
	s_endpgm
	.rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 64
	.amdhsa_accum_offset 64
	.end_amdhsa_kernel
