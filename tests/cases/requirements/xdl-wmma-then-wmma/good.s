k:
	v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], v[0:7]
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_nop
	v_wmma_f32_16x16x32_f16 v[24:31], v[0:7], v[16:23], v[24:31]
	s_endpgm
