.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
.text
k:
  v_mov_b32 v1, 7
  global_store_b32 v[10:11], v1, off
  s_mov_b32 s0, 0
  .L1:
  s_alloc_vgpr 128
  s_cbranch_scc0 .L1
  v_mov_b32 v100, 0
  global_store_b32 v[10:11], v100, off
  s_endpgm
