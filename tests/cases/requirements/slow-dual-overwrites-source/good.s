k:
	v_dual_add_f32 v1, v6, v10 :: v_dual_mov_b32 v12, v1
	s_endpgm
