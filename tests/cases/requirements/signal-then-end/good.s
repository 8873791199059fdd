k:
	s_barrier_signal -1
	s_barrier_wait -1
	s_endpgm
