k:
	v_readfirstlane_b32 vcc_lo, v0
	s_nop 0
	v_mov_b32 v1, vcc_lo
	s_endpgm
