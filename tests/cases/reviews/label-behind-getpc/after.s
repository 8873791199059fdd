.text
.globl k
.p2align 8
.type k,@function
k:
  s_getpc_b64 s[0:1]
  s_nop 0
  .L0:
  s_add_u32 s0, s0, .L2-.L0
  s_addc_u32 s1, s1, 0
  s_load_dword s2, s[0:1], 0
  s_waitcnt lgkmcnt(0)
  v_mov_b32 v0, s2
  global_store_dword v[10:11], v0, off
  s_endpgm
  .L2:
  .long 5, 6
