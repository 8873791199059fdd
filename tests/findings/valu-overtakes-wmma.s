; The addition may complete before the WMMA, so va_vdst(1) does not show that v16 is written.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
valu_overtakes_wmma:
	s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2
	v_wmma_f32_16x16x32_f16 v[16:23], v[0:7], v[8:15], v[16:23]
	v_add_nc_u32 v30, v31, v32
	s_wait_alu depctr_va_vdst(1)
	ds_store_b32 v40, v16
	s_endpgm
