k:
	v_mov_b32 v3, 0
	v_dual_add_f32 v10, v4, v1 :: v_dual_mul_f32 v11, v5, v3
	s_endpgm
