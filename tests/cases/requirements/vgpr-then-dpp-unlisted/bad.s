k:
	v_mov_b32 v2, 0
	s_nop 0
	v_add_f32_dpp v2, v0, v1 row_shr:1 row_mask:0xf bank_mask:0xf
	s_endpgm
