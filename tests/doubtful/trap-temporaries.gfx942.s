k:
s_mov_b32 ttmp2, 0
s_trap 3
s_mov_b32 s10, ttmp2
global_load_dword v20, v[30:31], off
s_cmp_lg_u32 s10, 7
s_cbranch_scc1 skip
v_mov_b32 v21, v20
skip:
s_endpgm
