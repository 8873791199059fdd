	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.amdhsa_code_object_version 6
	.text
	.protected	lds_dma                 ; -- Begin function lds_dma
	.globl	lds_dma
	.p2align	8
	.type	lds_dma,@function
lds_dma:                                ; @lds_dma
; %bb.0:
	s_load_dword s33, s[0:1], 0x18
	s_load_dwordx2 s[4:5], s[0:1], 0x0
	v_and_b32_e32 v1, 0xc0, v0
	v_lshlrev_b32_e32 v18, 2, v1
	v_or_b32_e32 v19, 0x1400, v18
	s_waitcnt lgkmcnt(0)
	s_mul_hi_u32 s3, s2, s33
	s_mul_i32 s2, s2, s33
	s_lshl_b64 s[6:7], s[2:3], 13
	s_add_u32 s16, s4, s6
	s_addc_u32 s17, s5, s7
	v_mov_b32_e32 v3, 0
	v_lshlrev_b32_e32 v2, 2, v0
	v_readfirstlane_b32 s4, v19
	v_lshl_add_u64 v[4:5], s[16:17], 0, v[2:3]
	s_mov_b32 m0, s4
	s_mov_b64 s[4:5], 0x400
	v_or_b32_e32 v1, 0x1800, v18
	v_lshl_add_u64 v[6:7], v[4:5], 0, s[4:5]
	v_readfirstlane_b32 s4, v1
	global_load_lds_dword v2, s[16:17]
	s_mov_b32 m0, s4
	s_mov_b64 s[4:5], 0x800
	v_or_b32_e32 v1, 0x1c00, v18
	global_load_lds_dword v[6:7], off
	v_lshl_add_u64 v[6:7], v[4:5], 0, s[4:5]
	v_readfirstlane_b32 s4, v1
	s_mov_b32 m0, s4
	s_mov_b64 s[4:5], 0xc00
	v_or_b32_e32 v1, 0x2000, v18
	global_load_lds_dword v[6:7], off
	v_lshl_add_u64 v[6:7], v[4:5], 0, s[4:5]
	v_readfirstlane_b32 s4, v1
	v_or_b32_e32 v1, 0x2400, v18
	s_mov_b32 m0, s4
	s_mov_b64 s[18:19], 0x1000
	v_readfirstlane_b32 s4, v1
	global_load_lds_dword v[6:7], off
	v_lshl_add_u64 v[4:5], v[4:5], 0, s[18:19]
	s_mov_b32 m0, s4
	s_cmp_eq_u32 s33, 0
	global_load_lds_dword v[4:5], off
	s_mov_b32 s40, 0
	s_cbranch_scc1 .LBB0_5
; %bb.1:
	s_load_dwordx4 s[24:27], s[0:1], 0x8
	s_lshl_b64 s[0:1], s[2:3], 11
	s_lshl_b64 s[0:1], s[0:1], 2
	v_lshlrev_b32_e32 v2, 2, v0
	v_or_b32_e32 v20, 0x1400, v2
	s_waitcnt lgkmcnt(0)
	s_add_u32 s20, s26, s0
	s_addc_u32 s21, s27, s1
	s_load_dwordx16 s[0:15], s[24:25], 0x0
	s_mov_b64 s[22:23], 0x1400
	s_mov_b64 s[24:25], 0x1800
	s_mov_b64 s[26:27], 0x1c00
	s_mov_b64 s[28:29], 0x2000
	s_movk_i32 s41, 0x1000
	v_add_u32_e32 v21, 0x438, v20
	v_add_u32_e32 v22, 0x800, v20
	v_add_u32_e32 v23, 0x808, v20
	v_add_u32_e32 v24, 0x810, v20
	v_add_u32_e32 v25, 0x818, v20
	v_add_u32_e32 v26, 0x820, v20
	v_add_u32_e32 v27, 0x828, v20
	v_add_u32_e32 v28, 0x830, v20
	v_add_u32_e32 v29, 0x838, v20
	v_add_u32_e32 v30, 0xc00, v20
	v_add_u32_e32 v31, 0xc08, v20
	v_add_u32_e32 v32, 0xc10, v20
	v_add_u32_e32 v33, 0xc18, v20
	v_add_u32_e32 v34, 0xc20, v20
	v_add_u32_e32 v35, 0xc28, v20
	v_add_u32_e32 v36, 0xc30, v20
	v_add_u32_e32 v37, 0xc38, v20
	s_mov_b64 s[30:31], 0x2400
	v_add_u32_e32 v38, 0x400, v19
	s_mov_b64 s[34:35], 0x2800
	v_add_u32_e32 v39, 0x800, v19
	s_mov_b64 s[36:37], 0x2c00
	v_add_u32_e32 v40, 0xc00, v19
	s_mov_b64 s[38:39], 0x3000
	v_add_u32_e32 v41, 0x1000, v19
	v_or_b32_e32 v42, 0x400, v2
	v_add_u32_e32 v43, 0x408, v2
	v_add_u32_e32 v44, 0x410, v2
	v_add_u32_e32 v45, 0x418, v2
	v_add_u32_e32 v46, 0x420, v2
	v_add_u32_e32 v47, 0x428, v2
	v_add_u32_e32 v48, 0x430, v2
	v_add_u32_e32 v49, 0x438, v2
	v_or_b32_e32 v50, 0x800, v2
	v_add_u32_e32 v51, 0x808, v2
	v_add_u32_e32 v52, 0x810, v2
	v_add_u32_e32 v53, 0x818, v2
	v_add_u32_e32 v54, 0x820, v2
	v_add_u32_e32 v55, 0x828, v2
	v_add_u32_e32 v56, 0x830, v2
	v_add_u32_e32 v57, 0x838, v2
	v_or_b32_e32 v58, 0xc00, v2
	v_add_u32_e32 v59, 0xc08, v2
	v_add_u32_e32 v60, 0xc10, v2
	v_add_u32_e32 v61, 0xc18, v2
	v_add_u32_e32 v62, 0xc20, v2
	v_add_u32_e32 v63, 0xc28, v2
	v_add_u32_e32 v64, 0xc30, v2
	v_add_u32_e32 v65, 0xc38, v2
	s_branch .LBB0_3
.LBB0_2:                                ;   in Loop: Header=BB0_3 Depth=1
	ds_read2_b32 v[0:1], v2 offset1:1
	ds_read2_b32 v[4:5], v2 offset0:2 offset1:3
	ds_read2_b32 v[6:7], v2 offset0:4 offset1:5
	ds_read2_b32 v[8:9], v2 offset0:6 offset1:7
	ds_read2_b32 v[10:11], v2 offset0:8 offset1:9
	s_waitcnt lgkmcnt(4)
	v_fma_f32 v12, s0, v0, 0
	v_fmac_f32_e32 v12, s1, v1
	s_waitcnt lgkmcnt(3)
	v_fmac_f32_e32 v12, s2, v4
	v_fmac_f32_e32 v12, s3, v5
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s4, v6
	v_fmac_f32_e32 v12, s5, v7
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v12, s6, v8
	v_fmac_f32_e32 v12, s7, v9
	ds_read2_b32 v[0:1], v2 offset0:10 offset1:11
	ds_read2_b32 v[4:5], v2 offset0:12 offset1:13
	ds_read2_b32 v[6:7], v2 offset0:14 offset1:15
	s_waitcnt lgkmcnt(3)
	v_fmac_f32_e32 v12, s8, v10
	v_fmac_f32_e32 v12, s9, v11
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s10, v0
	v_fmac_f32_e32 v12, s11, v1
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v12, s12, v4
	v_fmac_f32_e32 v12, s13, v5
	ds_read2_b32 v[4:5], v42 offset1:1
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v12, s14, v6
	v_add_co_u32_e32 v0, vcc, s41, v16
	v_fmac_f32_e32 v12, s15, v7
	s_nop 0
	v_addc_co_u32_e32 v1, vcc, 0, v17, vcc
	ds_read2_b32 v[6:7], v43 offset1:1
	ds_read2_b32 v[8:9], v44 offset1:1
	ds_read2_b32 v[10:11], v45 offset1:1
	global_store_dword v[0:1], v12, off
	s_waitcnt lgkmcnt(3)
	v_fma_f32 v12, s0, v4, 0
	v_fmac_f32_e32 v12, s1, v5
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s2, v6
	v_fmac_f32_e32 v12, s3, v7
	ds_read2_b32 v[4:5], v46 offset1:1
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s4, v8
	v_fmac_f32_e32 v12, s5, v9
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v12, s6, v10
	v_fmac_f32_e32 v12, s7, v11
	ds_read2_b32 v[6:7], v47 offset1:1
	ds_read2_b32 v[8:9], v48 offset1:1
	ds_read2_b32 v[10:11], v49 offset1:1
	s_waitcnt lgkmcnt(3)
	v_fmac_f32_e32 v12, s8, v4
	v_fmac_f32_e32 v12, s9, v5
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s10, v6
	v_fmac_f32_e32 v12, s11, v7
	ds_read2_b32 v[4:5], v50 offset1:1
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s12, v8
	v_fmac_f32_e32 v12, s13, v9
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v12, s14, v10
	v_fmac_f32_e32 v12, s15, v11
	ds_read2_b32 v[6:7], v51 offset1:1
	ds_read2_b32 v[8:9], v52 offset1:1
	ds_read2_b32 v[10:11], v53 offset1:1
	global_store_dword v[0:1], v12, off offset:1024
	s_waitcnt lgkmcnt(3)
	v_fma_f32 v12, s0, v4, 0
	v_fmac_f32_e32 v12, s1, v5
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s2, v6
	v_fmac_f32_e32 v12, s3, v7
	ds_read2_b32 v[4:5], v54 offset1:1
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s4, v8
	v_fmac_f32_e32 v12, s5, v9
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v12, s6, v10
	v_fmac_f32_e32 v12, s7, v11
	ds_read2_b32 v[6:7], v55 offset1:1
	ds_read2_b32 v[8:9], v56 offset1:1
	ds_read2_b32 v[10:11], v57 offset1:1
	s_waitcnt lgkmcnt(3)
	v_fmac_f32_e32 v12, s8, v4
	v_fmac_f32_e32 v12, s9, v5
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s10, v6
	v_fmac_f32_e32 v12, s11, v7
	ds_read2_b32 v[4:5], v58 offset1:1
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s12, v8
	v_fmac_f32_e32 v12, s13, v9
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v12, s14, v10
	v_fmac_f32_e32 v12, s15, v11
	ds_read2_b32 v[6:7], v59 offset1:1
	ds_read2_b32 v[8:9], v60 offset1:1
	ds_read2_b32 v[10:11], v61 offset1:1
	global_store_dword v[0:1], v12, off offset:2048
	s_waitcnt lgkmcnt(3)
	v_fma_f32 v12, s0, v4, 0
	v_fmac_f32_e32 v12, s1, v5
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s2, v6
	v_fmac_f32_e32 v12, s3, v7
	ds_read2_b32 v[4:5], v62 offset1:1
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s4, v8
	v_fmac_f32_e32 v12, s5, v9
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v12, s6, v10
	v_fmac_f32_e32 v12, s7, v11
	ds_read2_b32 v[6:7], v63 offset1:1
	ds_read2_b32 v[8:9], v64 offset1:1
	ds_read2_b32 v[10:11], v65 offset1:1
	s_waitcnt lgkmcnt(3)
	v_fmac_f32_e32 v12, s8, v4
	v_fmac_f32_e32 v12, s9, v5
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v12, s10, v6
	v_fmac_f32_e32 v12, s11, v7
	s_add_u32 s16, s16, 0x2000
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v12, s12, v8
	s_addc_u32 s17, s17, 0
	v_fmac_f32_e32 v12, s13, v9
	s_add_u32 s20, s20, 0x2000
	s_waitcnt lgkmcnt(0)
	v_fmac_f32_e32 v12, s14, v10
	s_addc_u32 s21, s21, 0
	v_fmac_f32_e32 v12, s15, v11
	s_cmp_eq_u32 s33, s40
	global_store_dword v[0:1], v12, off offset:3072
	s_cbranch_scc1 .LBB0_5
.LBB0_3:                                ; =>This Inner Loop Header: Depth=1
	v_lshl_add_u64 v[0:1], s[16:17], 0, v[2:3]
	v_readfirstlane_b32 s42, v18
	v_or_b32_e32 v6, 0x400, v18
	v_lshl_add_u64 v[4:5], v[0:1], 0, s[18:19]
	s_mov_b32 m0, s42
	v_readfirstlane_b32 s42, v6
	v_or_b32_e32 v6, 0x800, v18
	s_waitcnt vmcnt(0) lgkmcnt(0)
	s_barrier
	global_load_lds_dword v[4:5], off
	v_lshl_add_u64 v[4:5], v[0:1], 0, s[22:23]
	s_mov_b32 m0, s42
	v_readfirstlane_b32 s42, v6
	v_or_b32_e32 v6, 0xc00, v18
	global_load_lds_dword v[4:5], off
	s_mov_b32 m0, s42
	v_readfirstlane_b32 s42, v6
	ds_read2_b32 v[6:7], v20 offset1:1
	v_lshl_add_u64 v[4:5], v[0:1], 0, s[24:25]
	global_load_lds_dword v[4:5], off
	v_lshl_add_u64 v[4:5], v[0:1], 0, s[26:27]
	s_mov_b32 m0, s42
	v_add_u32_e32 v14, 0x408, v20
	global_load_lds_dword v[4:5], off
	ds_read2_b32 v[4:5], v20 offset0:2 offset1:3
	ds_read2_b32 v[8:9], v20 offset0:4 offset1:5
	ds_read2_b32 v[10:11], v20 offset0:6 offset1:7
	v_add_u32_e32 v16, 0x410, v20
	v_add_u32_e32 v66, 0x418, v20
	ds_read2_b32 v[14:15], v14 offset1:1
	ds_read2_b32 v[66:67], v66 offset1:1
	ds_read2_b32 v[16:17], v16 offset1:1
	s_waitcnt lgkmcnt(8)
	v_fma_f32 v94, s0, v6, 0
	v_fmac_f32_e32 v94, s1, v7
	s_waitcnt lgkmcnt(5)
	v_fmac_f32_e32 v94, s2, v4
	v_fmac_f32_e32 v94, s3, v5
	s_waitcnt lgkmcnt(4)
	v_fmac_f32_e32 v94, s4, v8
	v_fmac_f32_e32 v94, s5, v9
	s_waitcnt lgkmcnt(3)
	v_fmac_f32_e32 v94, s6, v10
	v_add_u32_e32 v4, 0x400, v20
	v_fmac_f32_e32 v94, s7, v11
	ds_read2_b32 v[8:9], v4 offset1:1
	ds_read2_b32 v[12:13], v20 offset0:8 offset1:9
	ds_read2_b32 v[10:11], v20 offset0:10 offset1:11
	ds_read2_b32 v[6:7], v20 offset0:12 offset1:13
	ds_read2_b32 v[4:5], v20 offset0:14 offset1:15
	s_waitcnt lgkmcnt(4)
	v_fma_f32 v95, s0, v8, 0
	v_fmac_f32_e32 v95, s1, v9
	v_fmac_f32_e32 v95, s2, v14
	v_fmac_f32_e32 v95, s3, v15
	v_fmac_f32_e32 v95, s4, v16
	v_fmac_f32_e32 v95, s5, v17
	ds_read2_b32 v[16:17], v22 offset1:1
	v_add_u32_e32 v70, 0x430, v20
	v_add_u32_e32 v14, 0x420, v20
	v_add_u32_e32 v68, 0x428, v20
	ds_read2_b32 v[70:71], v70 offset1:1
	ds_read2_b32 v[72:73], v21 offset1:1
	ds_read2_b32 v[74:75], v23 offset1:1
	ds_read2_b32 v[76:77], v24 offset1:1
	ds_read2_b32 v[78:79], v25 offset1:1
	ds_read2_b32 v[68:69], v68 offset1:1
	ds_read2_b32 v[14:15], v14 offset1:1
	s_waitcnt lgkmcnt(7)
	v_fma_f32 v96, s0, v16, 0
	v_fmac_f32_e32 v96, s1, v17
	s_waitcnt lgkmcnt(4)
	v_fmac_f32_e32 v96, s2, v74
	v_fmac_f32_e32 v96, s3, v75
	s_waitcnt lgkmcnt(3)
	v_fmac_f32_e32 v96, s4, v76
	v_fmac_f32_e32 v96, s5, v77
	ds_read2_b32 v[16:17], v30 offset1:1
	ds_read2_b32 v[74:75], v26 offset1:1
	ds_read2_b32 v[76:77], v27 offset1:1
	ds_read2_b32 v[80:81], v28 offset1:1
	ds_read2_b32 v[82:83], v29 offset1:1
	ds_read2_b32 v[84:85], v31 offset1:1
	ds_read2_b32 v[86:87], v32 offset1:1
	ds_read2_b32 v[88:89], v33 offset1:1
	s_waitcnt lgkmcnt(7)
	v_fma_f32 v97, s0, v16, 0
	v_fmac_f32_e32 v97, s1, v17
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v97, s2, v84
	v_fmac_f32_e32 v97, s3, v85
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v97, s4, v86
	v_fmac_f32_e32 v97, s5, v87
	ds_read2_b32 v[84:85], v34 offset1:1
	ds_read2_b32 v[86:87], v35 offset1:1
	ds_read2_b32 v[90:91], v36 offset1:1
	ds_read2_b32 v[92:93], v37 offset1:1
	v_or_b32_e32 v8, 0x1000, v18
	v_fmac_f32_e32 v95, s6, v66
	v_readfirstlane_b32 s42, v8
	v_lshl_add_u64 v[8:9], v[0:1], 0, s[28:29]
	s_mov_b32 m0, s42
	v_fmac_f32_e32 v96, s6, v78
	global_load_lds_dword v[8:9], off
	s_waitcnt lgkmcnt(5)
	v_fmac_f32_e32 v97, s6, v88
	v_fmac_f32_e32 v95, s7, v67
	v_fmac_f32_e32 v96, s7, v79
	v_fmac_f32_e32 v97, s7, v89
	v_fmac_f32_e32 v94, s8, v12
	v_fmac_f32_e32 v95, s8, v14
	v_fmac_f32_e32 v96, s8, v74
	s_waitcnt lgkmcnt(4)
	v_fmac_f32_e32 v97, s8, v84
	v_fmac_f32_e32 v94, s9, v13
	v_fmac_f32_e32 v95, s9, v15
	v_fmac_f32_e32 v96, s9, v75
	v_fmac_f32_e32 v97, s9, v85
	v_fmac_f32_e32 v94, s10, v10
	v_fmac_f32_e32 v95, s10, v68
	v_fmac_f32_e32 v96, s10, v76
	s_waitcnt lgkmcnt(3)
	v_fmac_f32_e32 v97, s10, v86
	v_fmac_f32_e32 v94, s11, v11
	v_fmac_f32_e32 v95, s11, v69
	v_fmac_f32_e32 v96, s11, v77
	v_fmac_f32_e32 v97, s11, v87
	v_fmac_f32_e32 v94, s12, v6
	v_fmac_f32_e32 v95, s12, v70
	v_fmac_f32_e32 v96, s12, v80
	s_waitcnt lgkmcnt(2)
	v_fmac_f32_e32 v97, s12, v90
	v_fmac_f32_e32 v94, s13, v7
	s_add_i32 s40, s40, 1
	v_fmac_f32_e32 v95, s13, v71
	v_fmac_f32_e32 v96, s13, v81
	v_fmac_f32_e32 v97, s13, v91
	v_fmac_f32_e32 v94, s14, v4
	v_lshl_add_u64 v[16:17], s[20:21], 0, v[2:3]
	s_cmp_ge_u32 s40, s33
	v_fmac_f32_e32 v95, s14, v72
	v_fmac_f32_e32 v96, s14, v82
	s_waitcnt lgkmcnt(1)
	v_fmac_f32_e32 v97, s14, v92
	v_fmac_f32_e32 v94, s15, v5
	v_fmac_f32_e32 v95, s15, v73
	v_fmac_f32_e32 v96, s15, v83
	v_fmac_f32_e32 v97, s15, v93
	global_store_dword v[16:17], v94, off
	global_store_dword v[16:17], v95, off offset:1024
	global_store_dword v[16:17], v96, off offset:2048
	global_store_dword v[16:17], v97, off offset:3072
	s_waitcnt vmcnt(4) lgkmcnt(0)
	s_barrier
	s_cbranch_scc1 .LBB0_2
; %bb.4:                                ;   in Loop: Header=BB0_3 Depth=1
	v_readfirstlane_b32 s42, v19
	s_mov_b32 m0, s42
	v_readfirstlane_b32 s42, v38
	global_load_lds_dword v[8:9], off
	v_lshl_add_u64 v[4:5], v[0:1], 0, s[30:31]
	s_mov_b32 m0, s42
	v_readfirstlane_b32 s42, v39
	global_load_lds_dword v[4:5], off
	v_lshl_add_u64 v[4:5], v[0:1], 0, s[34:35]
	s_mov_b32 m0, s42
	v_readfirstlane_b32 s42, v40
	global_load_lds_dword v[4:5], off
	v_lshl_add_u64 v[4:5], v[0:1], 0, s[36:37]
	s_mov_b32 m0, s42
	v_readfirstlane_b32 s42, v41
	global_load_lds_dword v[4:5], off
	v_lshl_add_u64 v[0:1], v[0:1], 0, s[38:39]
	s_mov_b32 m0, s42
	s_nop 0
	global_load_lds_dword v[0:1], off
	s_branch .LBB0_2
.LBB0_5:
	s_endpgm
	.section	.rodata,"a",@progbits
	.p2align	6, 0x0
	.amdhsa_kernel lds_dma
		.amdhsa_group_segment_fixed_size 10240
		.amdhsa_private_segment_fixed_size 0
		.amdhsa_kernarg_size 28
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
		.amdhsa_next_free_vgpr 98
		.amdhsa_next_free_sgpr 91
		.amdhsa_accum_offset 100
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
	.size	lds_dma, .Lfunc_end0-lds_dma
                                        ; -- End function
	.set lds_dma.num_vgpr, 98
	.set lds_dma.num_agpr, 0
	.set lds_dma.numbered_sgpr, 43
	.set lds_dma.num_named_barrier, 0
	.set lds_dma.private_seg_size, 0
	.set lds_dma.uses_vcc, 1
	.set lds_dma.uses_flat_scratch, 0
	.set lds_dma.has_dyn_sized_stack, 0
	.set lds_dma.has_recursion, 0
	.set lds_dma.has_indirect_call, 0
	.section	.AMDGPU.csdata,"",@progbits
; Kernel info:
; codeLenInByte = 2476
; TotalNumSgprs: 49
; NumVgprs: 98
; NumAgprs: 0
; TotalNumVgprs: 98
; ScratchSize: 0
; MemoryBound: 1
; FloatMode: 240
; IeeeMode: 1
; LDSByteSize: 10240 bytes/workgroup (compile time only)
; SGPRBlocks: 12
; VGPRBlocks: 12
; NumSGPRsForWavesPerEU: 97
; NumVGPRsForWavesPerEU: 98
; AccumOffset: 100
; Occupancy: 4
; WaveLimiterHint : 1
; COMPUTE_PGM_RSRC2:SCRATCH_EN: 0
; COMPUTE_PGM_RSRC2:USER_SGPR: 2
; COMPUTE_PGM_RSRC2:TRAP_HANDLER: 0
; COMPUTE_PGM_RSRC2:TGID_X_EN: 1
; COMPUTE_PGM_RSRC2:TGID_Y_EN: 0
; COMPUTE_PGM_RSRC2:TGID_Z_EN: 0
; COMPUTE_PGM_RSRC2:TIDIG_COMP_CNT: 0
; COMPUTE_PGM_RSRC3_GFX90A:ACCUM_OFFSET: 24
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
      - .address_space:  global
        .offset:         0
        .size:           8
        .value_kind:     global_buffer
      - .actual_access:  read_only
        .address_space:  global
        .offset:         8
        .size:           8
        .value_kind:     global_buffer
      - .actual_access:  write_only
        .address_space:  global
        .offset:         16
        .size:           8
        .value_kind:     global_buffer
      - .offset:         24
        .size:           4
        .value_kind:     by_value
    .group_segment_fixed_size: 10240
    .kernarg_segment_align: 8
    .kernarg_segment_size: 28
    .max_flat_workgroup_size: 256
    .name:           lds_dma
    .private_segment_fixed_size: 0
    .sgpr_count:     49
    .sgpr_spill_count: 0
    .symbol:         lds_dma.kd
    .uniform_work_group_size: 1
    .uses_dynamic_stack: false
    .vgpr_count:     98
    .vgpr_spill_count: 0
    .wavefront_size: 64
amdhsa.target:   amdgcn-amd-amdhsa--gfx942
amdhsa.version:
  - 1
  - 2
...

	.end_amdgpu_metadata
