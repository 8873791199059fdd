k:
	s_barrier_signal -1
	s_endpgm
