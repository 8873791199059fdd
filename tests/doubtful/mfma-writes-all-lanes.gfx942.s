k:
s_nop 7
s_mov_b64 exec, -1
v_mov_b32 v0, 0
v_mov_b32 v1, 0
v_mov_b32 v8, 0
s_and_b64 exec, exec, 2
s_nop 7
v_mfma_f32_4x4x1_16b_f32 v[0:3], v8, v8, 1.0
s_nop 7
s_mov_b64 exec, -1
s_nop 4
v_readfirstlane_b32 s10, v1
s_nop 4
global_load_dword v20, v[30:31], off
s_cmp_lg_u32 s10, 1065353216
s_cbranch_scc1 skip
v_mov_b32 v21, v20
skip:
s_endpgm
