.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_set_vgpr_msb 0x40
  ds_load_b32 v1, v2
  s_set_vgpr_msb 0
  s_mov_b32 s0, 0x4000
  v_nop
  v_nop
  s_setreg_b32 hwreg(HW_REG_MODE), s0
  v_mov_b32 v5, v1
  s_endpgm
