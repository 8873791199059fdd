k:
	v_dual_mov_b32 v0, 0 :: v_dual_add_nc_u32 v1, v2, v0
	s_endpgm
