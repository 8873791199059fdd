.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_movk_i32 s0, 0xffff
  v_mov_b32 v0, s0
  global_store_dword v[10:11], v0, off
  s_endpgm
