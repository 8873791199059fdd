k:
s_mov_b64 exec, -1
v_mov_b32 v1, 0
v_mov_b32 v2, v1
v_mov_b32 v1, 7
s_mov_b64 exec, 2
v_mov_b32 v1, v2
s_mov_b64 exec, -1
s_nop 4
v_readfirstlane_b32 s10, v1
s_nop 4
global_load_dword v20, v[30:31], off
s_cmp_lg_u32 s10, 7
s_cbranch_scc1 skip
v_mov_b32 v21, v20
skip:
s_endpgm
