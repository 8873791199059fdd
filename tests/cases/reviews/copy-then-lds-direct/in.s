.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_mov_b32 m0, 0
  s_nop 0
  buffer_load_dword v0, s[0:3], 0 offen lds
  s_mov_b32 m0, 0x20000
  s_nop 0
  v_mov_b32 v1, src_lds_direct
  global_store_dword v[2:3], v1, off
  s_endpgm
