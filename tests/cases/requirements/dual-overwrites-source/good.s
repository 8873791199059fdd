k:
	v_dual_mov_b32 v0, v1 :: v_dual_add_nc_u32 v1, v2, v3
	s_endpgm
