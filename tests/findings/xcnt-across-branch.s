; The load may be replayed after its address has been overwritten, unless a branch drains xcnt.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
xcnt_across_branch:
	buffer_load_b32 v2, v1, s[0:3], null offen
	s_cbranch_scc1 .Lend
	v_mov_b32 v1, 0
.Lend:
	s_endpgm
