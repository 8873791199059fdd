k:
	v_cmp_eq_u32 vcc, v0, v1
	s_nop 3
	s_nop 0
	v_mov_b32 v2, src_vccz
	s_endpgm
