k:
	s_mov_b32 m0, 0
	s_nop 0
	buffer_store_lds_dword s[0:3], 0 lds
	s_endpgm
