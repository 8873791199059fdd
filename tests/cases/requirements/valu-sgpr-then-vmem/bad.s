k:
	v_readfirstlane_b32 s4, v1
	s_nop 3
	buffer_load_dword v0, off, s[0:3], s4
	s_endpgm
