k:
	s_clause 1
	v_mov_b32 v0, 0
	v_add_f32 v2, v4, v6
	s_endpgm
