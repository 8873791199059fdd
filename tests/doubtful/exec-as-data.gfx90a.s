k:
v_lshlrev_b32 v1, 2, v0
v_xor_b32 v2, 0x100, v1
v_readfirstlane_b32 s1, v0
v_cmp_gt_u32 vcc, 64, v0
s_and_saveexec_b64 s[2:3], vcc
s_bcnt0_i32_b64 s4, exec
s_mov_b64 exec, s[2:3]
s_cmp_eq_u32 s4, 0
s_cbranch_scc0 R
ds_write_b32 v1, v0
s_barrier
s_endpgm
R:
s_barrier
ds_read_b32 v4, v2
s_endpgm
