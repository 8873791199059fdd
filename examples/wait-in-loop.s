; The loop needs v1, which is loaded before it. The wait for that load stands in the loop, so from the second trip on
; it waits for the last trip's store instead. `opt` moves it before the loop:
;
;   waitless opt --only waits --assume plain-accesses --diff examples/wait-in-loop.s
	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
	.text
ramp:
	s_load_dwordx4 s[0:3], s[4:5], 0x0
	v_lshlrev_b32_e32 v2, 2, v0
	v_mov_b32_e32 v3, 0
	s_mov_b32 s6, 64
	s_waitcnt lgkmcnt(0)
	global_load_dword v1, v2, s[0:1]
.Lloop:
	s_waitcnt vmcnt(0)
	v_add_f32_e32 v3, v3, v1
	global_store_dword v2, v3, s[2:3]
	v_add_u32_e32 v2, 0x400, v2
	s_add_i32 s6, s6, -1
	s_cmp_lg_u32 s6, 0
	s_cbranch_scc1 .Lloop
	s_endpgm
