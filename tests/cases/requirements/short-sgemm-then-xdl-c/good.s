k:
	v_mfma_f32_4x4x1_16b_f32 v[0:3], v8, v9, v[0:3]
	s_nop 0
	s_nop 0
	v_mfma_f32_4x4x4_16b_f16 v[0:3], v[10:11], v[12:13], v[0:3]
	s_endpgm
