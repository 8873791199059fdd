k:
	v_cmp_eq_u32 vcc, v0, v1
	s_nop 0
	v_cndmask_b32 v2, v3, v4, vcc
	s_endpgm
