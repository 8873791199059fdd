k:
	v_mfma_f32_16x16x16f16 v[0:3], v[10:11], v[12:13], v[4:7]
	s_nop 5
	s_nop 4
	v_mov_b32 v4, 0
	s_endpgm
