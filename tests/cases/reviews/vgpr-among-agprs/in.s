k:
global_load_dword a0, v[0:1], off
v_mov_b32 v2, v12
s_endpgm
.rodata
.amdhsa_kernel k
.amdhsa_next_free_vgpr 16
.amdhsa_next_free_sgpr 8
.amdhsa_accum_offset 12
.end_amdhsa_kernel
