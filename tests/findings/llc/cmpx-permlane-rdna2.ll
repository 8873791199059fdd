; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1030 -o %t %s
; RUN: FileCheck %s < %t
; Found by: cmpx-then-permlane
; On gfx10.3, a permlane follows v_cmpx with no VALU instruction between them. On gfx11, it gets one.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1030 -o %t %s
; Analysis: waitless check --mcpu gfx1030 --only wait-states %t

; CHECK: v_cmpx_gt_u32_e32
; CHECK: v_mov_b32_e32
; CHECK: v_permlane16_b32

define amdgpu_ps void @f(i32 %x) {
  %wanted = icmp ult i32 %x, 16
  br i1 %wanted, label %swap, label %exit

swap:
  %other = call i32 @llvm.amdgcn.permlane16.i32(i32 %x, i32 %x, i32 0, i32 0, i1 false, i1 false)
  call void asm sideeffect "", "v"(i32 %other)
  br label %exit

exit:
  ret void
}

declare i32 @llvm.amdgcn.permlane16.i32(i32, i32, i32, i32, i1, i1)
