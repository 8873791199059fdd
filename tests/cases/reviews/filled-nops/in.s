.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_load_dword s4, s[0:1], 0
  s_waitcnt lgkmcnt(0)
  v_mov_b32 v1, s4
  .fill 4, 4, 0xbf800000
  v_mov_b32 v0, 1
  global_store_dwordx2 v[10:11], v[0:1], off
  s_endpgm
