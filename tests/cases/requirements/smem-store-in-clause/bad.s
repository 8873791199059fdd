k:
	s_load_dword s4, s[0:1], 0
	s_store_dword s5, s[2:3], 0 glc
	s_endpgm
