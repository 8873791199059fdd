.text
.globl k
.type k,@function
k:
	v_mov_b64 v[2:3], exec
	v_pk_add_f32 v[0:1], exec, v[4:5] op_sel_hi:[0,1]
	global_store_b64 v[10:11], v[0:1], off
	s_endpgm
