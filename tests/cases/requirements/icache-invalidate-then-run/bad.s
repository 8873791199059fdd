k:
	s_icache_inv
	s_nop 15
	v_mov_b32 v0, 0
	s_endpgm
