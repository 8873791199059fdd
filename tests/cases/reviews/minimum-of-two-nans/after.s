.text
.globl k
k:
v_mov_b32 v0,0x7fc00001
v_mov_b32 v1,0x7fc00002
v_min_f32 v2,v1,v0
global_store_dword v3,v2,s[0:1]
s_endpgm
