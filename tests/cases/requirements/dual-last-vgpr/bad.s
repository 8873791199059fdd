k:
	v_dual_add_f64 v[0:1], v[4:5], v[8:9] :: v_dual_mov_b32 v12, v15
	s_endpgm
