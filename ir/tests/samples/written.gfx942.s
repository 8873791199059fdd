.amdgcn_target "amdgcn-amd-amdhsa--gfx942:xnack-"
.set base, 4
.type sum,@function
sum: s_load_dwordx4 s[4:7], s[0:1], 0x10 ; arguments
    s_waitcnt vmcnt(1) & lgkmcnt(0)
    buffer_load_dwordx2 v[base:base+1], v0, s[4:7], 0 offen offset:8 sc1
    s_getpc_b64 s[8:9]
    s_add_u32 s8, s8, table@rel32@lo+4
    s_addc_u32 s9, s9, table@rel32@hi+12
    s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 1
1:  v_add_f32_dpp v1, -v2, |v3| row_shr:1 row_mask:0xf /* a
    comment */
    v_mfma_f32_4x4x1_16b_f32 a[0:3], v6, v7, a[0:3] cbsz:1
    v_pk_fma_f16 v8, v9, v10, 1.0 op_sel:[1,0,0] op_sel_hi:[0,1,1]
    v_or_b32_sdwa v1, sext(v2), v3 dst_sel:WORD_1 src0_sel:BYTE_0
    s_set_gpr_idx_on s2, gpr_idx(SRC0,DST)
    v_mov_b32 v11, v12
    s_set_gpr_idx_off
    ds_write2_b32 v13, v14, v15 offset0:1 offset1:2
    s_cbranch_vccz 1b
    s_sendmsg sendmsg(MSG_INTERRUPT)
    s_endpgm
.size sum, .-sum
.rodata
table: .long 1, 2
.amdhsa_kernel sum
    .amdhsa_next_free_vgpr 16
.end_amdhsa_kernel
