.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl k
.p2align 8
.type k,@function
k:
  global_load_dword v1, v[2:3], off
  s_set_gpr_idx_on 1, gpr_idx(SRC2)
  v_madmk_f32 v9, v8, 0x41200000, v0
  s_set_gpr_idx_off
  s_endpgm
