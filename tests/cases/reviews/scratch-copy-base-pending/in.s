.text
.globl f
.type f,@function
f:
s_mov_b32 m0,0
s_load_dwordx2 flat_scratch, s[0:1], 0
scratch_load_dword v0, off lds
s_endpgm
