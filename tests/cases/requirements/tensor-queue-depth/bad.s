k:
	tensor_load_to_lds s[0:3], s[4:11]
	tensor_load_to_lds s[0:3], s[4:11]
	s_wait_tensorcnt 0
	s_endpgm
