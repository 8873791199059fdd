k:
	s_dcache_inv
	s_nop 0
	s_load_b32 s2, s[0:1], 0
	s_endpgm
