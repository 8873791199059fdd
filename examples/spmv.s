	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.amdhsa_code_object_version 6
	.text
	.protected	spmv                    ; -- Begin function spmv
	.globl	spmv
	.p2align	8
	.type	spmv,@function
spmv:                                   ; @spmv
; %bb.0:
	s_load_dwordx2 s[16:17], s[0:1], 0x0
	v_lshl_or_b32 v1, s2, 8, v0
	v_lshrrev_b32_e32 v2, 4, v1
	s_waitcnt lgkmcnt(0)
	v_cmp_gt_i32_e32 vcc, s16, v2
	s_and_saveexec_b64 s[2:3], vcc
	s_cbranch_execz .LBB0_15
; %bb.1:
	s_load_dwordx4 s[12:15], s[0:1], 0x8
	s_load_dwordx8 s[4:11], s[0:1], 0x18
	s_load_dwordx2 s[2:3], s[0:1], 0x38
	s_lshl_b32 s17, s17, 4
	v_and_b32_e32 v12, 15, v0
	v_mbcnt_lo_u32_b32 v0, -1, 0
	s_waitcnt lgkmcnt(0)
	s_add_u32 s24, s14, 0x80
	v_mbcnt_hi_u32_b32 v0, -1, v0
	s_addc_u32 s25, s15, 0
	v_lshlrev_b32_e32 v0, 2, v0
	s_add_u32 s28, s4, 0x100
	v_cmp_eq_u32_e64 s[0:1], 0, v12
	s_mov_b64 s[18:19], 0
	v_cmp_neq_f64_e64 s[20:21], s[2:3], 0
	v_xor_b32_e32 v13, 32, v0
	v_xor_b32_e32 v14, 16, v0
	v_xor_b32_e32 v15, 8, v0
	v_xor_b32_e32 v16, 4, v0
	s_mov_b64 s[22:23], 0x80
	s_mov_b64 s[26:27], 0x100
	s_addc_u32 s29, s5, 0
	s_mov_b64 s[30:31], 0x200
	s_branch .LBB0_4
.LBB0_2:                                ;   in Loop: Header=BB0_4 Depth=1
	global_store_dwordx2 v[4:5], v[0:1], off
.LBB0_3:                                ; %Flow
                                        ;   in Loop: Header=BB0_4 Depth=1
	s_or_b64 exec, exec, s[34:35]
	v_add_u32_e32 v2, s17, v2
	v_cmp_le_i32_e32 vcc, s16, v2
	s_or_b64 s[18:19], vcc, s[18:19]
	s_andn2_b64 exec, exec, s[18:19]
	s_cbranch_execz .LBB0_15
.LBB0_4:                                ; =>This Loop Header: Depth=1
                                        ;     Child Loop BB0_6 Depth 2
                                        ;     Child Loop BB0_10 Depth 2
	v_ashrrev_i32_e32 v3, 31, v2
	v_lshl_add_u64 v[0:1], v[2:3], 2, s[12:13]
	global_load_dwordx2 v[0:1], v[0:1], off
	s_waitcnt lgkmcnt(0)
	v_mov_b64_e32 v[4:5], 0
	s_waitcnt vmcnt(0)
	v_add_u32_e32 v6, v0, v12
	v_add_u32_e32 v0, 48, v6
	v_cmp_lt_i32_e32 vcc, v0, v1
	s_and_saveexec_b64 s[34:35], vcc
	s_cbranch_execz .LBB0_8
; %bb.5:                                ; %.preheader1
                                        ;   in Loop: Header=BB0_4 Depth=1
	v_ashrrev_i32_e32 v7, 31, v6
	v_lshl_add_u64 v[8:9], v[6:7], 2, s[24:25]
	v_lshl_add_u64 v[10:11], v[6:7], 3, s[28:29]
	s_mov_b64 s[36:37], 0
	v_mov_b64_e32 v[4:5], 0
.LBB0_6:                                ;   Parent Loop BB0_4 Depth=1
                                        ; =>  This Inner Loop Header: Depth=2
	global_load_dword v18, v[8:9], off offset:-128
	global_load_dword v20, v[8:9], off offset:-64
	global_load_dword v22, v[8:9], off
	global_load_dword v24, v[8:9], off offset:64
	global_load_dwordx2 v[26:27], v[10:11], off offset:-256 nt
	global_load_dwordx2 v[28:29], v[10:11], off offset:-128 nt
	global_load_dwordx2 v[30:31], v[10:11], off nt
	global_load_dwordx2 v[32:33], v[10:11], off offset:128 nt
	v_add_u32_e32 v0, 64, v6
	v_add_u32_e32 v6, 0x70, v6
	v_cmp_ge_i32_e32 vcc, v6, v1
	v_lshl_add_u64 v[8:9], v[8:9], 0, s[26:27]
	v_lshl_add_u64 v[10:11], v[10:11], 0, s[30:31]
	v_mov_b32_e32 v6, v0
	s_or_b64 s[36:37], vcc, s[36:37]
	s_waitcnt vmcnt(7)
	v_ashrrev_i32_e32 v19, 31, v18
	s_waitcnt vmcnt(6)
	v_ashrrev_i32_e32 v21, 31, v20
	s_waitcnt vmcnt(5)
	v_ashrrev_i32_e32 v23, 31, v22
	s_waitcnt vmcnt(4)
	v_ashrrev_i32_e32 v25, 31, v24
	v_lshl_add_u64 v[18:19], v[18:19], 3, s[6:7]
	v_lshl_add_u64 v[20:21], v[20:21], 3, s[6:7]
	v_lshl_add_u64 v[22:23], v[22:23], 3, s[6:7]
	v_lshl_add_u64 v[24:25], v[24:25], 3, s[6:7]
	global_load_dwordx2 v[34:35], v[18:19], off
	global_load_dwordx2 v[36:37], v[20:21], off
	global_load_dwordx2 v[38:39], v[22:23], off
	global_load_dwordx2 v[40:41], v[24:25], off
	s_waitcnt vmcnt(3)
	v_fmac_f64_e32 v[4:5], v[26:27], v[34:35]
	s_waitcnt vmcnt(2)
	v_fmac_f64_e32 v[4:5], v[28:29], v[36:37]
	s_waitcnt vmcnt(1)
	v_fmac_f64_e32 v[4:5], v[30:31], v[38:39]
	s_waitcnt vmcnt(0)
	v_fmac_f64_e32 v[4:5], v[32:33], v[40:41]
	s_andn2_b64 exec, exec, s[36:37]
	s_cbranch_execnz .LBB0_6
; %bb.7:                                ; %Flow40
                                        ;   in Loop: Header=BB0_4 Depth=1
	s_or_b64 exec, exec, s[36:37]
	v_mov_b32_e32 v6, v0
.LBB0_8:                                ; %Flow41
                                        ;   in Loop: Header=BB0_4 Depth=1
	s_or_b64 exec, exec, s[34:35]
	v_cmp_lt_i32_e32 vcc, v6, v1
	s_and_saveexec_b64 s[34:35], vcc
	s_cbranch_execz .LBB0_12
; %bb.9:                                ; %.preheader
                                        ;   in Loop: Header=BB0_4 Depth=1
	v_ashrrev_i32_e32 v7, 31, v6
	v_lshl_add_u64 v[8:9], v[6:7], 2, s[14:15]
	v_lshl_add_u64 v[10:11], v[6:7], 3, s[4:5]
	s_mov_b64 s[36:37], 0
.LBB0_10:                               ;   Parent Loop BB0_4 Depth=1
                                        ; =>  This Inner Loop Header: Depth=2
	global_load_dword v18, v[8:9], off
	global_load_dwordx2 v[20:21], v[10:11], off
	v_add_u32_e32 v6, 16, v6
	v_cmp_ge_i32_e32 vcc, v6, v1
	v_lshl_add_u64 v[8:9], v[8:9], 0, 64
	v_lshl_add_u64 v[10:11], v[10:11], 0, s[22:23]
	s_or_b64 s[36:37], vcc, s[36:37]
	s_waitcnt vmcnt(1)
	v_ashrrev_i32_e32 v19, 31, v18
	v_lshl_add_u64 v[18:19], v[18:19], 3, s[6:7]
	global_load_dwordx2 v[18:19], v[18:19], off
	s_waitcnt vmcnt(0)
	v_fmac_f64_e32 v[4:5], v[20:21], v[18:19]
	s_andn2_b64 exec, exec, s[36:37]
	s_cbranch_execnz .LBB0_10
; %bb.11:                               ; %Flow38
                                        ;   in Loop: Header=BB0_4 Depth=1
	s_or_b64 exec, exec, s[36:37]
.LBB0_12:                               ; %Flow39
                                        ;   in Loop: Header=BB0_4 Depth=1
	s_or_b64 exec, exec, s[34:35]
	ds_bpermute_b32 v0, v13, v4
	ds_bpermute_b32 v1, v13, v5
	s_waitcnt lgkmcnt(0)
	v_add_f64 v[0:1], v[4:5], v[0:1]
	ds_bpermute_b32 v4, v14, v0
	ds_bpermute_b32 v5, v14, v1
	s_waitcnt lgkmcnt(0)
	v_add_f64 v[0:1], v[0:1], v[4:5]
	ds_bpermute_b32 v4, v15, v0
	ds_bpermute_b32 v5, v15, v1
	s_waitcnt lgkmcnt(0)
	v_add_f64 v[0:1], v[0:1], v[4:5]
	ds_bpermute_b32 v4, v16, v0
	ds_bpermute_b32 v5, v16, v1
	s_and_saveexec_b64 s[34:35], s[0:1]
	s_cbranch_execz .LBB0_3
; %bb.13:                               ;   in Loop: Header=BB0_4 Depth=1
	s_waitcnt lgkmcnt(0)
	v_add_f64 v[0:1], v[0:1], v[4:5]
	v_mul_f64 v[0:1], s[10:11], v[0:1]
	s_andn2_b64 vcc, exec, s[20:21]
	v_lshl_add_u64 v[4:5], v[2:3], 3, s[8:9]
	s_cbranch_vccnz .LBB0_2
; %bb.14:                               ;   in Loop: Header=BB0_4 Depth=1
	global_load_dwordx2 v[6:7], v[4:5], off
	s_waitcnt vmcnt(0)
	v_fmac_f64_e32 v[0:1], s[2:3], v[6:7]
	s_branch .LBB0_2
.LBB0_15:                               ; %Flow43
	s_endpgm
	.section	.rodata,"a",@progbits
	.p2align	6, 0x0
	.amdhsa_kernel spmv
		.amdhsa_group_segment_fixed_size 0
		.amdhsa_private_segment_fixed_size 0
		.amdhsa_kernarg_size 64
		.amdhsa_user_sgpr_count 2
		.amdhsa_user_sgpr_dispatch_ptr 0
		.amdhsa_user_sgpr_queue_ptr 0
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_user_sgpr_dispatch_id 0
		.amdhsa_user_sgpr_kernarg_preload_length 0
		.amdhsa_user_sgpr_kernarg_preload_offset 0
		.amdhsa_user_sgpr_private_segment_size 0
		.amdhsa_uses_dynamic_stack 0
		.amdhsa_enable_private_segment 0
		.amdhsa_system_sgpr_workgroup_id_x 1
		.amdhsa_system_sgpr_workgroup_id_y 0
		.amdhsa_system_sgpr_workgroup_id_z 0
		.amdhsa_system_sgpr_workgroup_info 0
		.amdhsa_system_vgpr_workitem_id 0
		.amdhsa_next_free_vgpr 42
		.amdhsa_next_free_sgpr 38
		.amdhsa_accum_offset 44
		.amdhsa_reserve_vcc 1
		.amdhsa_float_round_mode_32 0
		.amdhsa_float_round_mode_16_64 0
		.amdhsa_float_denorm_mode_32 3
		.amdhsa_float_denorm_mode_16_64 3
		.amdhsa_dx10_clamp 1
		.amdhsa_ieee_mode 1
		.amdhsa_fp16_overflow 0
		.amdhsa_tg_split 0
		.amdhsa_exception_fp_ieee_invalid_op 0
		.amdhsa_exception_fp_denorm_src 0
		.amdhsa_exception_fp_ieee_div_zero 0
		.amdhsa_exception_fp_ieee_overflow 0
		.amdhsa_exception_fp_ieee_underflow 0
		.amdhsa_exception_fp_ieee_inexact 0
		.amdhsa_exception_int_div_zero 0
	.end_amdhsa_kernel
	.text
.Lfunc_end0:
	.size	spmv, .Lfunc_end0-spmv
                                        ; -- End function
	.set spmv.num_vgpr, 42
	.set spmv.num_agpr, 0
	.set spmv.numbered_sgpr, 38
	.set spmv.num_named_barrier, 0
	.set spmv.private_seg_size, 0
	.set spmv.uses_vcc, 1
	.set spmv.uses_flat_scratch, 0
	.set spmv.has_dyn_sized_stack, 0
	.set spmv.has_recursion, 0
	.set spmv.has_indirect_call, 0
	.section	.AMDGPU.csdata,"",@progbits
; Kernel info:
; codeLenInByte = 840
; TotalNumSgprs: 44
; NumVgprs: 42
; NumAgprs: 0
; TotalNumVgprs: 42
; ScratchSize: 0
; MemoryBound: 0
; FloatMode: 240
; IeeeMode: 1
; LDSByteSize: 0 bytes/workgroup (compile time only)
; SGPRBlocks: 5
; VGPRBlocks: 5
; NumSGPRsForWavesPerEU: 44
; NumVGPRsForWavesPerEU: 42
; AccumOffset: 44
; Occupancy: 8
; WaveLimiterHint : 1
; COMPUTE_PGM_RSRC2:SCRATCH_EN: 0
; COMPUTE_PGM_RSRC2:USER_SGPR: 2
; COMPUTE_PGM_RSRC2:TRAP_HANDLER: 0
; COMPUTE_PGM_RSRC2:TGID_X_EN: 1
; COMPUTE_PGM_RSRC2:TGID_Y_EN: 0
; COMPUTE_PGM_RSRC2:TGID_Z_EN: 0
; COMPUTE_PGM_RSRC2:TIDIG_COMP_CNT: 0
; COMPUTE_PGM_RSRC3_GFX90A:ACCUM_OFFSET: 10
; COMPUTE_PGM_RSRC3_GFX90A:TG_SPLIT: 0
	.text
	.p2alignl 6, 3212836864
	.fill 256, 4, 3212836864
	.section	.AMDGPU.gpr_maximums,"",@progbits
	.set amdgpu.max_num_vgpr, 0
	.set amdgpu.max_num_agpr, 0
	.set amdgpu.max_num_sgpr, 0
	.set amdgpu.max_num_named_barrier, 0
	.text
	.type	__hip_cuid_,@object             ; @__hip_cuid_
	.section	.bss,"aw",@nobits
	.globl	__hip_cuid_
__hip_cuid_:
	.byte	0                               ; 0x0
	.size	__hip_cuid_, 1

	.section	".note.GNU-stack","",@progbits
	.amdgpu_metadata
---
amdhsa.kernels:
  - .agpr_count:     0
    .args:
      - .offset:         0
        .size:           4
        .value_kind:     by_value
      - .offset:         4
        .size:           4
        .value_kind:     by_value
      - .actual_access:  read_only
        .address_space:  global
        .offset:         8
        .size:           8
        .value_kind:     global_buffer
      - .actual_access:  read_only
        .address_space:  global
        .offset:         16
        .size:           8
        .value_kind:     global_buffer
      - .actual_access:  read_only
        .address_space:  global
        .offset:         24
        .size:           8
        .value_kind:     global_buffer
      - .actual_access:  read_only
        .address_space:  global
        .offset:         32
        .size:           8
        .value_kind:     global_buffer
      - .address_space:  global
        .offset:         40
        .size:           8
        .value_kind:     global_buffer
      - .offset:         48
        .size:           8
        .value_kind:     by_value
      - .offset:         56
        .size:           8
        .value_kind:     by_value
    .group_segment_fixed_size: 0
    .kernarg_segment_align: 8
    .kernarg_segment_size: 64
    .max_flat_workgroup_size: 256
    .name:           spmv
    .private_segment_fixed_size: 0
    .sgpr_count:     44
    .sgpr_spill_count: 0
    .symbol:         spmv.kd
    .uniform_work_group_size: 1
    .uses_dynamic_stack: false
    .vgpr_count:     42
    .vgpr_spill_count: 0
    .wavefront_size: 64
amdhsa.target:   amdgcn-amd-amdhsa--gfx942
amdhsa.version:
  - 1
  - 2
...

	.end_amdgpu_metadata
