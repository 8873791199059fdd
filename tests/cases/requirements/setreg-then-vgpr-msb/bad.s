k:
	v_nop
	v_nop
	s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0
	s_set_vgpr_msb 0
	s_endpgm
