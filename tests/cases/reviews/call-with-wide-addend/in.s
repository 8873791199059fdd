	.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_get_pc_i64 s[8:9]
	s_add_nc_u64 s[8:9], s[8:9], f@rel64+8
	global_load_b32 v1, v[2:3], off
	s_swap_pc_i64 s[30:31], s[8:9]
	s_endpgm
	.type f,@function
f:
	s_wait_loadcnt_dscnt 0
	s_wait_kmcnt 0
	v_mov_b32 v0, v1
	s_set_pc_i64 s[30:31]
	.rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 64
	.end_amdhsa_kernel
