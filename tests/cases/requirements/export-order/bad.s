k:
	exp mrt0 v1, v1, v1, v1
	exp mrtz v0, off, off, off
	s_endpgm
