k:
v_lshlrev_b32 v1, 2, v0
v_xor_b32 v2, 0x100, v1
v_readfirstlane_b32 s1, v0
s_mov_b32 s4, 0
L:
s_lshl_b32 s5, s4, 6
v_add_u32 v3, s5, v1
ds_write_b32 v3, v0
s_barrier
ds_read_b32 v4, v3
s_waitcnt lgkmcnt(0)
s_barrier
s_add_u32 s4, s4, 1
s_cmp_lg_u32 s1, 0
s_cbranch_scc1 J
s_add_u32 s4, s4, 4
J:
s_sub_u32 s8, s8, 1
s_cmp_lg_u32 s8, 0
s_cbranch_scc1 L
s_endpgm
