	.text
	.globl k
	.type k,@function
k:
	s_mov_b32 exec_hi, 2
	s_and_saveexec_b64 s[0:1], s[2:3]
	v_mov_b32 v2, s1
	global_store_dword v[0:1], v2, off
	s_endpgm
	.rodata
	.amdhsa_kernel k
		.amdhsa_next_free_vgpr 8
		.amdhsa_next_free_sgpr 8
		.amdhsa_wavefront_size32 1
	.end_amdhsa_kernel
