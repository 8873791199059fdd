k:
	s_store_dword s4, s[0:1], 8 glc
	s_waitcnt lgkmcnt(0)
	s_load_dword s5, s[2:3], 8
	s_endpgm
