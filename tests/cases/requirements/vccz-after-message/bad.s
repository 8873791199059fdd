k:
	s_sendmsg_rtn_b64 vcc, sendmsg(MSG_RTN_GET_REALTIME)
	s_wait_kmcnt 0
	s_cbranch_vccnz .Lend
	s_nop 0
.Lend:
	s_endpgm
