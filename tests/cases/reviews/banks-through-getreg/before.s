.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
.text
k:
  s_set_vgpr_msb 0x40
  s_mov_b32 s0, 0
  s_getreg_b32 s4, hwreg(HW_REG_WAVE_MODE, 12, 8)
  s_mov_b32 s0, 0
  s_set_vgpr_msb 0x4000
  v_mov_b32 v1, s4
  global_store_b32 v[10:11], v1, off
  s_endpgm
