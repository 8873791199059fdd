k:
	ds_gws_sema_v gds
	s_waitcnt 0
	s_nop 0
	s_endpgm
