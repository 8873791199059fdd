k:
	v_readfirstlane_b32 s8, v0
	s_lshl_b32 s9, s8, 2
	buffer_store_dword v1, off, s[0:3], s8
	s_endpgm
