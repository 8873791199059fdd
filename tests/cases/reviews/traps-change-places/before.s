.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl k
.p2align 8
.type k,@function
k:
  v_mul_f32 v5, v6, v6
  s_cbranch_scc1 .La
  v_rcp_f32 v0, v1
  v_mov_b32 v1, v5
  global_store_dwordx2 v[10:11], v[0:1], off
.La:
  s_endpgm
