.text
.globl k
.p2align 8
.type k,@function
k:
  global_load_dword v0, v[2:3], off
  s_mov_b64 s[0:1], lit(-1)
  s_cmp_eq_u32 s1, -1
  s_cbranch_scc1 .L2
  global_store_dword v[10:11], v0, off
  .L2:
  s_endpgm
