k:
	v_mov_b32 v0, s4
	scratch_load_dword v1, off, s4 offset:-4
	s_waitcnt vmcnt(0)
	global_store_dword v[2:3], v1, off
	s_endpgm
