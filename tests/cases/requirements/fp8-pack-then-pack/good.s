k:
	v_cvt_sr_bf8_f32 v0, v1, v2
	v_mov_b32 v5, 0
	v_cvt_sr_bf8_f32 v0, v3, v4 op_sel:[0,0,1,0]
	s_endpgm
