; breaks: lds-write-at-barrier
; The last trip fetches a tile that no trip reads. That copy is in flight when another wave stages its results there.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx942:xnack-"
prefetch_into_epilogue:
	v_lshlrev_b32 v1, 2, v0
	s_nop 0
	v_readfirstlane_b32 s1, v1
	v_xor_b32 v2, 0x100, v1
	s_mov_b32 m0, s1
.Ltrip:
	s_waitcnt vmcnt(0)
	s_xor_b32 m0, m0, 0x1000
	s_sub_u32 s8, s8, 1
	global_load_lds_dword v[8:9], off
	s_barrier
	s_cmp_lg_u32 s8, 0
	s_cbranch_scc1 .Ltrip
	ds_write_b32 v2, v3
	s_endpgm
