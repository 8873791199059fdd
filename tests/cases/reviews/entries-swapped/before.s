	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.globl e2
	.globl e3
	.text
	.globl f
	.type f,@function
f:
	s_waitcnt 0
	v_mov_b32 v0, 1
e2:
	v_mov_b32 v1, 2
e3:
	v_mov_b32 v2, 3
	s_setpc_b64 s[30:31]
