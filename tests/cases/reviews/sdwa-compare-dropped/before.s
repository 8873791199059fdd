	.text
	.globl k
	.type k,@function
k:
	v_cmp_eq_u32 vcc, v3, v4 src0_sel:WORD_1 src1_sel:DWORD
	v_cndmask_b32 v2, v3, v4, vcc
	flat_store_dword v[0:1], v2
	s_endpgm
