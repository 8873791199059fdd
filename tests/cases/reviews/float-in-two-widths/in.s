	.text
k:
	s_mov_b64 s[2:3], 1.0
	s_pack_hh_b32_b16 s1, 1.0, 0
	s_lshr_b32 s2, s2, 16
	s_sub_u32 s0, s1, s2
	s_nop 7
	ds_read_b32 v30, v31
	s_cmp_eq_u32 s0, 16256
	s_cbranch_scc1 .L1
	s_waitcnt lgkmcnt(0)
.L1:
	v_mov_b32 v29, v30
	s_endpgm
