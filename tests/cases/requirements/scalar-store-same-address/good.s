k:
	s_buffer_store_dword s4, s[0:3], 8 glc
	s_waitcnt lgkmcnt(0)
	s_buffer_load_dword s5, s[0:3], 8
	s_endpgm
