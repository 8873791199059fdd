k:
s_mov_b32 s2, 0x10000
s_mov_b32 s3, 1
global_load_b32 v10, v[20:21], off
v_mov_b32 v0, 0
v_and_b16 v0.l, s2, s3 op_sel:[1,0,0]
s_nop 4
v_cmp_ne_u32 vcc_lo, 0, v0
s_nop 4
s_cbranch_vccz .L1
v_mov_b32 v11, v10
.L1:
s_waitcnt vmcnt(0)
s_endpgm
