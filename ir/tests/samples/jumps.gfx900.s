.globl k
.type k,@function
k:
	s_getpc_b64 s[4:5]
.Lp:
	s_add_u32 s4, s4, .Lsub-.Lp
	s_swappc_b64 s[30:31], s[4:5]
	s_cbranch_scc1 .Lnever
	s_getpc_b64 s[4:5]
.Lq:
	s_add_u32 s4, s4, (.Lfar-.Lq)&4294967295
	s_setpc_b64 s[4:5]
.Lsub:
	image_load v1, v[2:3], s[8:15] dmask:0x1
	s_setpc_b64 s[30:31]
.Lfar:
	s_endpgm
.Lnever:
.Lfunc_end0:
.size k, .-k
.type f,@function
f:
	s_getpc_b64 s[4:5]
	s_add_u32 s4, s4, k@rel32@lo+4
	s_setpc_b64 s[4:5]
.pushsection .rodata
	.quad .Lfar
.popsection
