k:
	v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[16:23], v[0:7]
	v_nop
	v_nop
	v_nop
	v_nop
	v_mov_b32 v30, v0
	s_endpgm
