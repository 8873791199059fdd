; Two LDS buffers of 256 bytes take turns: one is filled by DMA while the other is read. Without alias information a
; compiler drains both copies before each read. `opt` proves that the newer copy goes elsewhere, and leaves it in flight:
;
;   waitless opt --only waits --assume plain-accesses --diff examples/double-buffer.s
	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.text
sum:
	s_load_dwordx4 s[4:7], s[0:1], 0x0
	v_and_b32_e32 v0, 63, v0
	v_lshlrev_b32_e32 v0, 2, v0
	v_mov_b32_e32 v1, v0
	v_mov_b32_e32 v2, 0
	s_mov_b32 s8, 32
	s_mov_b32 m0, 0
	s_waitcnt lgkmcnt(0)
	global_load_lds_dword v1, s[4:5]
.Lloop:
	s_mov_b32 m0, 0x100
	v_add_u32_e32 v1, 0x100, v1
	global_load_lds_dword v1, s[4:5]
	s_waitcnt vmcnt(0)
	ds_read_b32 v3, v0
	s_waitcnt lgkmcnt(0)
	v_add_f32_e32 v2, v2, v3
	s_mov_b32 m0, 0
	v_add_u32_e32 v1, 0x100, v1
	global_load_lds_dword v1, s[4:5]
	s_waitcnt vmcnt(0)
	ds_read_b32 v3, v0 offset:256
	s_waitcnt lgkmcnt(0)
	v_add_f32_e32 v2, v2, v3
	s_add_i32 s8, s8, -1
	s_cmp_lg_u32 s8, 0
	s_cbranch_scc1 .Lloop
	global_store_dword v0, v2, s[6:7]
	s_endpgm
