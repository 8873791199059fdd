.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
k:
  s_call_b64 s[30:31], helper
  s_cbranch_scc1 k
  s_endpgm
helper:
  v_mov_b32 v2, v1
  global_load_dword v1, v0, s[0:1]
  s_setpc_b64 s[30:31]
