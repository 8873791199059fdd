k:
s_bfe_u32 s1, s0, 0x50014
s_lshl_b32 s1, s1, 7
v_mbcnt_lo_u32_b32 v1, -1, 0
v_lshl_add_u32 v1, v1, 2, s1
v_xor_b32 v2, 0x80, v1
ds_write_b32 v1, v0
s_barrier
ds_read_b32 v4, v2
s_endpgm
.rodata
.amdhsa_kernel k
.amdhsa_next_free_vgpr 8
.amdhsa_next_free_sgpr 8
.amdhsa_wavefront_size32 1
.amdhsa_system_sgpr_workgroup_id_x 0
.amdhsa_system_sgpr_workgroup_info 1
.end_amdhsa_kernel
.text
s_endpgm
