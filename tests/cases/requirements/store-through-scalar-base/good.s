k:
	s_buffer_load_b32 s4, s[0:3], 0
	s_wait_kmcnt 0
	buffer_store_b32 v0, off, s[0:3], null
	s_endpgm
