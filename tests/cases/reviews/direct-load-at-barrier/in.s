.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_mov_b32 m0, 0x20000
  lds_direct_load v1
  s_barrier
  v_mov_b32 v2, 0
  ds_store_b32 v2, v0
  s_waitcnt expcnt(0)
  global_store_b32 v[4:5], v1, off
  s_endpgm
