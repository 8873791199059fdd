k:
	v_dual_add_f64 v[0:1], v[6:7], v[10:11] :: v_dual_mov_b32 v12, v1
	s_endpgm
