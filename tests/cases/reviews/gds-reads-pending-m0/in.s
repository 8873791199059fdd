.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
.text
.globl k
.type k,@function
k:
	s_sendmsg_rtn_b32 m0,sendmsg(MSG_RTN_GET_DOORBELL)
	ds_add_u32 v0,v1 gds
	s_endpgm
