k:
	v_mad_u64_u32 v[0:1], null, v0, v2, 0
	s_endpgm
