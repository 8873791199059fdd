	.text
k:
	s_mov_b64 exec, -1
	s_and_saveexec_b32 s4, 0
	ds_read_b32 v1, v0
	s_cbranch_execz .L1
	v_mov_b32 v2, v1
.L1:
	s_endpgm
	.rodata
	.amdhsa_kernel k
		.amdhsa_next_free_vgpr 8
		.amdhsa_next_free_sgpr 8
		.amdhsa_wavefront_size32 0
	.end_amdhsa_kernel
