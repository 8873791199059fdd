.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl k
.p2align 8
.type k,@function
k:
  global_load_dword v1, v[2:3], off
  s_cbranch_scc1 1f
  s_branch 2f
0x1:
  v_add_f32 v4,v1,v1
2:
1:
  s_waitcnt vmcnt(0)
  v_add_f32 v4, v1, v1
  s_endpgm
