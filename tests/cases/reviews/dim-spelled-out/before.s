.amdgcn_target "amdgcn-amd-amdhsa--gfx1030"
.text
.globl k
.p2align 8
.type k,@function
k:
  image_load v0, v[2:3], s[0:7] dmask:1 dim:SQ_RSRC_IMG_2D
  s_waitcnt vmcnt(0)
  global_store_dword v[10:11], v0, off
  s_endpgm
