k:
	exp mrtz v0, off, off, off
	exp mrt0 v1, v1, v1, v1
	s_endpgm
