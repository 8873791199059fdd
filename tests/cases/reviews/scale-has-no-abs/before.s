.text
k:
	v_div_scale_f32 v0, s0, 2.0, v2, v3
	global_store_b64 v[30:31], v[0:1], off
	s_endpgm
