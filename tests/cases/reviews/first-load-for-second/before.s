k:
	ds_read_b32 v0, v2
	ds_read_b32 v1, v2
	s_waitcnt lgkmcnt(0)
	global_store_dword v[4:5], v1, off
	s_endpgm
