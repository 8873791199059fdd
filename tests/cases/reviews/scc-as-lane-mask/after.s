.text
.globl k
.type k,@function
k:
	s_cmp_eq_u32 s0, s1
	s_mov_b32 s6, src_scc
	v_add_co_ci_u32 v0, null, 0, 0, s6
	global_store_dword v[2:3], v0, off
	s_endpgm
	.rodata
	.amdhsa_kernel k
		.amdhsa_next_free_vgpr 8
		.amdhsa_next_free_sgpr 8
		.amdhsa_wavefront_size32 1
	.end_amdhsa_kernel
