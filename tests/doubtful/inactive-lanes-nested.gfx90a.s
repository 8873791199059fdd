k:
v_lshlrev_b32 v1, 2, v0
v_xor_b32 v2, 0x100, v1
v_readfirstlane_b32 s1, v0
v_mov_b32 v3, v1
ds_write_b32 v3, v0
v_mov_b32 v3, v2
v_and_b32 v5, 1, v0
v_cmp_eq_u32 vcc, 0, v5
s_and_saveexec_b64 s[2:3], vcc
v_cmp_gt_u32 vcc, 8, v0
s_and_saveexec_b64 s[4:5], vcc
v_mov_b32 v9, 1
s_or_b64 exec, exec, s[4:5]
v_mov_b32 v3, v1
s_or_b64 exec, exec, s[2:3]
s_barrier
ds_read_b32 v4, v3
s_endpgm
