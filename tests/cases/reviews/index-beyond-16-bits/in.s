.text
.globl k
.type k,@function
k:
	v_mov_b32 v1, 0x10000
	global_load_async_to_lds_b32 v1, v[2:3], off
	s_mov_b32 m0, 0x10000
	ds_load_addtid_b32 v5
	s_endpgm
