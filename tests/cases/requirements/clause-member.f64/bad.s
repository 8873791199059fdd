k:
	s_clause 1
	v_mov_b32 v0, 0
	v_add_f64 v[2:3], v[4:5], v[6:7]
	s_endpgm
