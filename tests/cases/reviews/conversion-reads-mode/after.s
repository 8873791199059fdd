	.text
	.globl k
	.type k,@function
k:
	v_cvt_pk_f16_f32 v2, v4, v5
	s_setreg_imm32_b32 hwreg(HW_REG_MODE,4,4), 0
	v_cvt_pk_f16_f32 v3, v4, v5
	global_store_dword v[0:1], v3, off
	s_endpgm
