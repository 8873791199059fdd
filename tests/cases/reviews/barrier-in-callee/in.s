.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.text
.globl k
.p2align 8
.type k,@function
k:
  v_lshlrev_b32 v1, 2, v0
  ds_write_b32 v1, v0
  s_call_b64 s[30:31], f
  v_mov_b32 v1, 0
  ds_read_b32 v2, v1
  s_endpgm
f:
  s_barrier
  s_waitcnt 0
  s_setpc_b64 s[30:31]
