k:
	v_mfma_f32_16x16x4_f32 v[0:3], v8, v9, v[0:3]
	s_nop 6
	s_nop 0
	v_mfma_f32_16x16x16_f16 v[0:3], v[10:11], v[12:13], v[0:3]
	s_endpgm
