	.text
ps:
.Lpoll:
	s_mov_b32 s1, src_pops_exiting_wave_id
	s_cmp_ge_u32 s0, s1
	s_cbranch_scc1 .Lpoll
	buffer_wbinvl1
	global_load_dword v0, v[2:3], off
	s_waitcnt vmcnt(0)
	global_store_dword v[4:5], v0, off
	s_endpgm
