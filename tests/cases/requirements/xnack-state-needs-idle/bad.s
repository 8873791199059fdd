k:
	s_wait_alu 0
	s_getreg_b32 s0, hwreg(HW_REG_XNACK_STATE_PRIV)
	s_endpgm
