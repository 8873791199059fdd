k:
	s_load_dword s5, s[0:1], 8
	s_store_dword s4, s[0:1], 8 glc
	s_endpgm
