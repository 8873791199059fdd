k:
	v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]
	s_nop 6
	v_mfma_f32_4x4x4f16 a[0:3], v[0:1], v[2:3], a[0:3]
	s_endpgm
