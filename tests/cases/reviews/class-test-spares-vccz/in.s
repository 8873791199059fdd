.text
.globl k
.p2align 8
.type k,@function
k:
	s_mov_b32 vcc_lo, 0
	v_cmp_class_f32_sdwa s[4:5], v1, v3 src0_sel:WORD_1 src1_sel:DWORD
	s_cbranch_vccz .L1
	v_mov_b32 v0, 0
.L1:
	s_endpgm
