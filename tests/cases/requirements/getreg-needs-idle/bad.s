k:
	v_mov_b32 v0, 0
	s_getreg_b32 s0, hwreg(HW_REG_SCRATCH_BASE_LO)
	s_endpgm
