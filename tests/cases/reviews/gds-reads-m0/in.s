.amdgcn_target "amdgcn-amd-amdhsa--gfx1010"
.text
.globl k
.type k,@function
k:
	ds_add_u32 v0,v1 gds
	s_mov_b32 m0,0
	s_endpgm
