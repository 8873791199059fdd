.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_setreg_imm32_b32 hwreg(26,0,2), 2
  s_nop 0
  s_setreg_imm32_b32 hwreg(26,0,1), 0
  v_mov_b32 v0, 1
  global_store_b32 v[10:11], v0, off
  s_endpgm
