	.text
	.globl k
	.type k,@function
k:
	
	v_cndmask_b32 v2, v3, v4, vcc
	flat_store_dword v[0:1], v2
	s_endpgm
