k:
v_lshlrev_b32 v1, 2, v0
v_xor_b32 v2, 0x100, v1
v_readfirstlane_b32 s1, v0
v_mov_b32 v3, v1
ds_write_b32 v3, v0
v_mov_b32 v3, v2
s_mov_b64 exec, 1
v_mov_b32 v3, v1
s_mov_b64 exec, -1
s_barrier
ds_read_b32 v4, v3
s_endpgm
