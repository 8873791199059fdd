k:
	v_log_f32 v0, v1
	v_exp_f32 v2, v0
	s_endpgm
