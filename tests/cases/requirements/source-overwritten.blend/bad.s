k:
	export dual_src_blend0 v0, v0, v0, v0
	export dual_src_blend1 v1, v1, v1, v1
	export mrt1 v2, v2, v2, v2
	s_wait_expcnt 2
	v_mov_b32 v0, 0
	s_endpgm
