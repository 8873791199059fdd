k:
  v_and_b16 v0.l, s3, s2 op_sel:[1,0,0]
  s_nop 4
  global_store_dwordx2 v[20:21], v[0:1], off
  s_endpgm
