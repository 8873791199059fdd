k:
	v_cvt_sr_bf8_f32 v0, v1, v2
	v_cvt_sr_bf8_f32 v0, v3, v4 op_sel:[0,0,1,0]
	s_endpgm
