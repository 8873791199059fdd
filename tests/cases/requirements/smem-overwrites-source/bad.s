k:
	s_load_dword s0, s[0:1], 0
	s_endpgm
