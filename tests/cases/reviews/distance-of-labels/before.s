.text
.globl k
.p2align 8
.type k,@function
k:
  .L0:
  s_waitcnt vmcnt(0)
  v_mov_b32 v0, 1
  .L1:
  v_mov_b32 v0, .L1-.L0
  global_store_dword v[10:11], v0, off
  s_endpgm
