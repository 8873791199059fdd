k:
  s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
  global_load_dword v10, v[20:21], off
  s_cmp_lg_u32 exec_hi, 0
  s_cbranch_scc0 .L1
  v_mov_b32 v11, v10
.L1:
  s_waitcnt vmcnt(0)
  s_setpc_b64 s[30:31]
