.text
k:
v_mov_b32 v0, s0
s_getpc_b64 s[0:1]
s_add_co_u32 s0, s0, tab-.
s_add_co_ci_u32 s1, s1, 0
s_load_b32 s2, s[0:1], 0
s_wait_kmcnt 0
v_mov_b32 v0, s2
global_store_b32 v[10:11], v0, off
s_endpgm
tab:
.long 5
