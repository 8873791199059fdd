	.text
	.globl k
	.type k,@function
k:
	v_maximum_f32 v2, v4, v5
	s_denorm_mode 0
	v_maximum_f32 v3, v4, v5
	global_store_dword v[0:1], v2, off
	s_endpgm
