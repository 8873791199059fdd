.text
f:
s_mov_b32 m0, 0
s_load_dword s4, s[0:1], 0
s_waitcnt lgkmcnt(0)
s_mov_b32 flat_scratch_lo, s4
scratch_load_dword v0, off lds
s_waitcnt vmcnt(0)
ds_read_b32 v1, v2
s_waitcnt lgkmcnt(0)
global_store_dword v[4:5], v1, off
s_endpgm
