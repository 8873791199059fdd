.text
k:
	v_fma_mix_f32 v0, lit(-1), v2, v3
	flat_store_dwordx2 v[30:31], v[0:1]
	s_endpgm
