	.text
k:
	s_set_vgpr_msb 1
	v_swap_b32 v1, v5
	s_set_vgpr_msb 0
	global_store_b32 v[2:3], v1, off
	s_endpgm
