.text
.globl k
.p2align 8
.type k,@function
k:
	s_mov_b32 vcc_lo, 2
	v_cmp_class_f32_sdwa s[4:5], v2, v3 src0_sel:BYTE_1 src1_sel:DWORD
	v_mov_b32 v1, vcc_lo
	global_store_dword v[20:21], v1, off
	s_endpgm
