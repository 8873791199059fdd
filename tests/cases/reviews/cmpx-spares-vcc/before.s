.text
.globl k
.p2align 8
.type k,@function
k:
	s_mov_b32 vcc_lo, 1
	v_cmpx_class_f32_dpp v2, v3 row_shl:1
	v_mov_b32 v1, vcc_lo
	global_store_b32 v[20:21], v1, off
	s_endpgm
