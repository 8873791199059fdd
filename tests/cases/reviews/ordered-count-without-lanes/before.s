.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
.text
.globl k
.p2align 8
.type k,@function
k:
  v_mov_b32 v1, 1
  s_mov_b32 s4, exec_lo
  s_mov_b32 exec_lo, 0
  v_mov_b32 v1, 0
  ds_ordered_count v0, v1 offset:772 gds
  s_waitcnt lgkmcnt(0)
  s_mov_b32 exec_lo, s4
  global_store_b32 v[10:11], v0, off
  s_endpgm
