helper:
	s_wait_loadcnt_dscnt 0x0
	s_set_vgpr_msb 0x41
	v_dual_mov_b32 v0, v1 :: v_dual_bitop2_b32 v3, 16, v5 bitop3:0x40
	s_set_vgpr_msb 0
	s_clause 0x1
	global_load_b64 v[6:7], v8, s[0:1] offset:-4 th:TH_LOAD_NT scope:SCOPE_DEV
	global_load_b32 v9, v[10:11], off
	;;#ASMSTART
	s_wait_alu depctr_va_vdst(0) depctr_sa_sdst(0)
	;;#ASMEND
	s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT)
	v_add_f16_e64 v12.h, v13.l, -v14.h clamp
	s_cbranch_execz .LBB0_1
	v_wmma_f32_16x16x32_f16 v[16:23], v[24:31], v[32:39], 0
	s_barrier_signal m0
.LBB0_1:
	s_set_pc_i64 s[30:31]
.Lfunc_end0:
