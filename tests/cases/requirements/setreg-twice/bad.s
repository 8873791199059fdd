k:
	s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0
	s_setreg_b32 hwreg(HW_REG_MODE, 4, 4), s1
	s_endpgm
