.text
k:
	v_fma_f32 v0, lit(1.0), lit(2.0), v3
	flat_store_dwordx2 v[30:31], v[0:1]
	s_endpgm
