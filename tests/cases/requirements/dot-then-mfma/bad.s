k:
	v_dot2_f32_f16 v0, v20, v21, v22
	s_nop 1
	v_mfma_f32_16x16x16f16 v[0:3], v[10:11], v[12:13], v[4:7]
	s_endpgm
