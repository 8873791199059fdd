.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl k
.p2align 8
.type k,@function
k:
  v_mov_b32 v9, 0
  v_mov_b32 v0, .amdgcn.next_free_vgpr
  global_store_dword v[10:11], v0, off
  s_endpgm
