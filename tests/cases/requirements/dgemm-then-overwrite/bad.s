k:
	v_mfma_f64_16x16x4_f64 a[0:7], v[8:9], v[10:11], a[0:7]
	s_nop 10
	v_accvgpr_write_b32 a7, 0
	s_endpgm
