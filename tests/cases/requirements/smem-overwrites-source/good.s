k:
	s_load_dword s2, s[0:1], 0
	s_endpgm
