k:
v_lshlrev_b32 v1, 2, v0
v_xor_b32 v2, 0x100, v1
v_readfirstlane_b32 s1, v0
s_cmp_eq_u32 s8, 0
s_cbranch_scc1 E
s_cmp_eq_u32 s1, 0
s_cbranch_scc0 R
ds_write_b32 v1, v0
s_barrier
s_endpgm
R:
s_barrier
ds_read_b32 v4, v2
s_waitcnt lgkmcnt(0)
s_barrier
E:
s_endpgm
