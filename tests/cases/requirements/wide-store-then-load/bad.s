k:
	buffer_store_dwordx3 v[0:2], off, s[0:3], 0
	ds_read_b32 v1, v4
	s_waitcnt lgkmcnt(0)
	s_endpgm
