.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.globl f
f:
  s_call_b64 s[28:29], helper
  s_waitcnt 0
  s_setpc_b64 s[30:31]
helper:
  v_mov_b32 v2, v1
  s_setpc_b64 s[28:29]
