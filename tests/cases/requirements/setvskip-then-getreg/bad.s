k:
	s_setvskip 0, 0
	s_nop 0
	s_getreg_b32 s0, hwreg(HW_REG_MODE)
	s_endpgm
