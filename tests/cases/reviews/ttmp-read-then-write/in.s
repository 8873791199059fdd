.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
.text
.globl k
.p2align 8
.type k,@function
k:
  v_mov_b32 v0, ttmp9
  s_mov_b32 ttmp9, 1
  s_add_u32 s5, ttmp9, s3
  s_endpgm
