.text
.globl f
.type f,@function
f:
.set S4, 0
buffer_store_dwordx4 v[0:3], off, s[0:3], S4
v_mov_b32 v0, 0
s_endpgm
