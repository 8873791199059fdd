k:
global_load_dword v20, v[30:31], off
v_cmp_eq_u32 vcc, 1.0, v0
s_cbranch_vccz skip
v_mov_b32 v21, v20
skip:
s_endpgm
