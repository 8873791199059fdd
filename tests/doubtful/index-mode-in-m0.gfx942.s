k:
s_mov_b64 exec, -1
v_mov_b32 v1, 0
s_set_gpr_idx_on s3, gpr_idx(SRC0)
s_mov_b32 m0, 0x8001
s_nop 2
v_mov_b32 v0, 7
s_set_gpr_idx_off
s_nop 4
v_readfirstlane_b32 s10, v1
s_nop 4
global_load_dword v20, v[30:31], off
s_cmp_lg_u32 s10, 7
s_cbranch_scc1 skip
v_mov_b32 v21, v20
skip:
s_endpgm
