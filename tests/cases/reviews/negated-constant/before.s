.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl k
.p2align 8
.type k,@function
k:
  v_add_f32_e32 v0, -1.0, v1
  global_store_dword v[10:11], v0, off
  s_endpgm
