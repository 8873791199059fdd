k:
	s_load_dword s2, s[0:1], 0
	s_nop 0
	s_dcache_inv
	s_endpgm
