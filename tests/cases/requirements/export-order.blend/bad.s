k:
	export dual_src_blend0 v0, v0, v0, v0
	export mrt1 v2, v2, v2, v2
	export dual_src_blend1 v1, v1, v1, v1
	s_endpgm
