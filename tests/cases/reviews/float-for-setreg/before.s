.text
.globl k
.p2align 8
.type k,@function
k:
	s_setreg_imm32_b32 hwreg(HW_REG_MODE), 1.0
	s_nop 1
	v_add_f32 v1, v2, v3
	global_store_dword v[20:21], v1, off
	s_endpgm
