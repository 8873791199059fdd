k:
	v_cmp_eq_u32 s[0:1], v0, v1
	v_cndmask_b32 v2, v3, v4, s[0:1]
	s_endpgm
