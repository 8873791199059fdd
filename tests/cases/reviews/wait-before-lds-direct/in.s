.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl k
.p2align 8
.type k,@function
k:
  buffer_load_dword v5, s[0:3], 0 offen lds
  s_waitcnt vmcnt(0)
  v_mov_b32 v6, 0
  v_mov_b32 v0, src_lds_direct
  v_mov_b32 v1, 0
  global_store_dwordx2 v[10:11], v[0:1], off
  s_endpgm
