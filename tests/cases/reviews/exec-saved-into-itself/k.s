k:
  global_load_dword v10, v[20:21], off
  s_mov_b32 exec_lo, -1
  s_and_saveexec_b32 exec_lo, 0
  s_cbranch_execnz .L1
  s_endpgm
.L1:
  v_mov_b32 v11, v10
  s_endpgm
