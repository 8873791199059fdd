	.text
k:
	v_mul_f64 v[0:1], lit(0.15915494309189532), v[2:3]
	s_nop 7
	global_store_dwordx2 v[20:21], v[0:1], off
	s_endpgm
