.text
.globl k
.p2align 8
.type k,@function
k:
	v_cmp_class_f32_sdwa s[4:5], v11, v3 src0_sel:WORD_1 src1_sel:DWORD
	v_div_fmas_f32 v3, v4, v5, v6
	s_endpgm
