	.text
	.globl k
	.type k,@function
k:
	s_mov_b32 m0, 4
	s_nop 0
	v_interp_p2_f16 v2, v3, attr0.x, v4
	global_store_dword v[0:1], v2, off
	s_endpgm
