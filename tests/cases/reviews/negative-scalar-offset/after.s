.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_load_b32 s4, s[0:1], -4
  s_wait_kmcnt 0
  v_mov_b32 v0, s4
  global_store_b32 v[10:11], v0, off
  s_endpgm
