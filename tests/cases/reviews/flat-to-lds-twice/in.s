	.amdgcn_target "amdgcn-amd-amdhsa--gfx803"
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_mov_b32 m0, -1
	s_load_dword s0, s[4:5], 0x40
	s_waitcnt lgkmcnt(0)
	v_mov_b32 v3, s0
	v_mov_b32 v2, 0
	ds_write_b32 v2, v0
	s_waitcnt lgkmcnt(0)
	flat_load_dword v1, v[2:3]
	flat_load_dword v4, v[2:3]
	s_waitcnt vmcnt(0)
	v_add_f32 v0, v1, v4
	s_endpgm
	.rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 128
	.amdhsa_next_free_sgpr 64
	.amdhsa_group_segment_fixed_size 256
	.amdhsa_user_sgpr_private_segment_buffer 1
	.amdhsa_user_sgpr_queue_ptr 1
	.end_amdhsa_kernel
