.text
k:
  s_mov_b32 s0, -1.0
  v_mov_b32 v0, s0
  global_store_dword v[4:5], v0, off
  s_endpgm
