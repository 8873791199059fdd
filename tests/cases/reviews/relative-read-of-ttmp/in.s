.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_load_b32 ttmp3, s[0:1], 0
  s_mov_b32 m0, 2
  s_movrels_b32 s2, ttmp1
  s_endpgm
