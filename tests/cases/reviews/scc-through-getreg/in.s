.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_barrier_signal_isfirst -1
  s_getreg_b32 s0, hwreg(HW_REG_STATE_PRIV, 9, 1)
  s_barrier_wait -1
  s_endpgm
