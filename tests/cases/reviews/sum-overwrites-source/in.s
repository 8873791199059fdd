.text
k:
	v_mqsad_u32_u8 v[0:3], v[0:1], v4, v[8:11]
	s_endpgm
