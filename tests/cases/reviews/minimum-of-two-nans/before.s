.text
.globl k
k:
v_mov_b32 v0,0x7fc00001
v_mov_b32 v1,0x7fc00002
v_min_f32 v2,v0,v1
global_store_dword v3,v2,s[0:1]
s_endpgm
