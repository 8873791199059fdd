	.text
k:
	s_set_vgpr_msb 0x40
	ds_load_b32 v5, v0
	s_set_vgpr_msb 0x4001
	v_permlane16_swap_b32 v1, v5
	s_set_vgpr_msb 0x100
	s_endpgm
