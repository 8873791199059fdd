.text
k:
	global_wb
	v_nop
	v_cvt_scalef32_pk8_fp8_f32 v[0:1], v[0:7], v8
	s_endpgm
