f:
s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
v_mov_b32 v1, 0
s_cmp_eq_u32 s16, 0
s_cbranch_scc1 R
ds_write_b32 v1, v1
s_barrier
s_endpgm
R:
s_barrier
ds_read_b32 v3, v1
s_waitcnt lgkmcnt(0)
s_setpc_b64 s[30:31]
