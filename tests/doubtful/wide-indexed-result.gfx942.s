k:
global_load_dword v5, v[30:31], off
s_mov_b32 s3, 2
s_set_gpr_idx_on s3, gpr_idx(DST)
v_cvt_pk_f32_fp8 v[2:3], v0
s_set_gpr_idx_off
s_endpgm
