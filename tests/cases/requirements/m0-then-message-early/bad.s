k:
	s_mov_b32 m0, 0
	s_sendmsg sendmsg(MSG_INTERRUPT)
	s_endpgm
