v_fma_mixhi_f16 v0, v1, v2, v3
v_add_u32 v4, v0, v0
s_endpgm
