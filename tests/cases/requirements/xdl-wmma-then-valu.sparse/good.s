k:
	v_swmmac_f32_16x16x64_f16 v[0:7], v[8:15], v[16:31], v32
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_mov_b32 v32, 0
	s_endpgm
