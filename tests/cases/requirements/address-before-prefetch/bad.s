k:
	s_load_b32 s2, s[0:1], 0
	s_prefetch_inst_pc_rel 0, null, 0
	s_endpgm
