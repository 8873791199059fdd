k:
	v_interp_p2_f32 v0, v1, attr0.x
	s_nop 0
	v_readfirstlane_b32 s0, v0
	s_endpgm
