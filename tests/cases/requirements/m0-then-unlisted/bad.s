k:
	s_mov_b32 m0, 0
	s_ttracedata
	s_endpgm
