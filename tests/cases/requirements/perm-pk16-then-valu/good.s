k:
	v_perm_pk16_b4_u4 v[0:1], v2, v3, v[4:5]
	v_mov_b32 v6, 0
	s_mov_b32 s0, 0
	s_endpgm
