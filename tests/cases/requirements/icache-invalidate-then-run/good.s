k:
	s_icache_inv
	s_branch .Lnext
.Lnext:
	v_mov_b32 v0, 0
	s_endpgm
