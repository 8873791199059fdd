k:
	v_interp_p1_f32 v0, v0, attr0.x
	s_endpgm
