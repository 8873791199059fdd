.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
k:
  v_rsq_f32 v1, v1
  v_mov_b32 v3, 1.0
  s_waitcnt_depctr depctr_va_vdst(0)
  v_mul_f32 v2, v3, v3
  v_add_f32 v4, v1, v2
  global_store_b32 v[10:11], v4, off
  s_endpgm
