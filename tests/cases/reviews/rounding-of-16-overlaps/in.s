.text
k:
	global_wb
	v_nop
	v_cvt_scalef32_sr_pk16_fp6_f32 v[0:2], v[0:15], v16, v17
	s_endpgm
