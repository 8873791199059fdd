k:
	v_cmp_eq_u32_e64 s[0:1], s2, v0
	s_endpgm
