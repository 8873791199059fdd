.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
.text
.globl k
.p2align 8
.type k,@function
k:
  global_wb
  v_nop
  s_set_vgpr_msb 0x40
  ds_load_b32 v1, v2
  s_set_vgpr_msb 0
  v_nop
  v_nop
  s_setreg_imm32_b32 hwreg(HW_REG_MODE, 14, 2), 1
  v_mov_b32 v5, v1
  s_endpgm
