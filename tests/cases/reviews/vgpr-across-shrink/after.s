.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
.text
k:
  .L1:
  s_alloc_vgpr 128
  s_cbranch_scc0 .L1
  v_mov_b32 v101, 0
  v_mov_b32 v100, 7
  s_mov_b32 s0, 0
  s_alloc_vgpr 32
  s_mov_b32 s0, 0
  .L2:
  s_alloc_vgpr 128
  s_cbranch_scc0 .L2
  v_mov_b32 v1, v100
  global_store_b32 v[10:11], v1, off
  s_endpgm
