k:
	s_nop 0
	s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)
	v_mov_b32 v0, 0
	s_endpgm
