.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
.text
.globl k
.p2align 8
.type k,@function
k:
  v_lshlrev_b32 v1, 2, v0
  ds_store_b32 v1, v0
  s_barrier
  s_mov_b32 m0, 0x20000
  lds_direct_load v2
  s_waitcnt expcnt(0)
  global_store_b32 v[4:5], v2, off
  s_endpgm
