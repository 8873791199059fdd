k:
	v_interp_p1_f32 v1, v0, attr0.x
	s_endpgm
