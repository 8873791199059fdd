.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_barrier
  s_load_dword s4, s[0:1], 0
  s_waitcnt lgkmcnt(0)
  v_add_u32 v5, s4, v5
  ds_write_b32 v5, v2
  v_interp_mov_f32 v0, p0, attr0.x
  global_store_dword v[10:11], v0, off
  s_endpgm
