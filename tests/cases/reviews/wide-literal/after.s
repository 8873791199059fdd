.text
.globl k
.p2align 8
.type k,@function
k:
  v_add_f64 v[0:1], 0x12345, v[2:3]
  global_store_b64 v[10:11], v[0:1], off
  s_endpgm
