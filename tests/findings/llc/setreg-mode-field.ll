; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1250 -o %t %s
; RUN: FileCheck %s < %t
; Found by: setreg-mode
; The two v_nop before a write of MODE come only if the field is bit 0 alone.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1250 -o %t %s
; Analysis: waitless check --mcpu gfx1250 --only wait-states %t

; CHECK: v_nop
; CHECK: v_nop
; CHECK: s_setreg_b32

define amdgpu_ps float @f(float %x, i32 inreg %mode) {
  %y = fadd float %x, 1.0
  call void asm sideeffect "", "v"(float %y)
  call void @llvm.amdgcn.s.setreg(i32 6145, i32 %mode)
  ret float %y
}

declare void @llvm.amdgcn.s.setreg(i32, i32)
