.text
.globl k
.type k,@function
k:
	s_mov_b64 s[4:5], exec
	s_mov_b32 vcc_hi, 1
	v_cmp_eq_u32_e32 v1, v2
	v_mov_b32 v0, vcc_hi
	global_store_b32 v[10:11], v0, off
	s_endpgm
