.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_load_dwordx2 s[2:3], s[0:1], 0
  s_waitcnt lgkmcnt(0)
  s_branch .Lb
  .fill 60, 4, 0xbf800000
.Lb:
  v_lshlrev_b32 v0, 2, v0
  v_mov_b32 v1, 7
  global_store_dword v0, v1, s[2:3]
  s_endpgm
  .rodata
  .p2align 6
  .amdhsa_kernel k
  .amdhsa_next_free_vgpr 12
  .amdhsa_next_free_sgpr 8
  .amdhsa_accum_offset 12
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_user_sgpr_kernarg_preload_length 2
  .end_amdhsa_kernel
