	.text
	.globl k
	.type k,@function
k:
	v_cmp_eq_f32 vcc, v3, v4 src0_sel:WORD_1 src1_sel:DWORD
	v_div_fmas_f32 v2, v3, v4, v5
	s_endpgm
