k:
	s_atomic_add s4, s[0:1], 0
	s_nop 0
	s_atomic_add s5, s[2:3], 0
	s_endpgm
