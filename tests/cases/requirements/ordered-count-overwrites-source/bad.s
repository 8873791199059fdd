k:
	ds_ordered_count v0, v0 gds
	s_waitcnt lgkmcnt(0)
	s_nop 0
	s_endpgm
