k:
	s_sethalt 0
	s_wait_alu 0
	s_getreg_b32 s0, hwreg(HW_REG_STATUS)
	s_endpgm
