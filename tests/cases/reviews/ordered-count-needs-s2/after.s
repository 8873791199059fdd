.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_mov_b32 s2, 5
  v_mov_b32 v0, s2
  s_mov_b32 m0, s9
  v_add_nc_u32 v0, v0, v1
  ds_ordered_count v0, v0 offset:772 gds
  s_waitcnt lgkmcnt(0)
  global_store_b32 v[10:11], v0, off
  s_endpgm
