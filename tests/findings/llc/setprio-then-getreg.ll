; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1200 -o %t %s
; RUN: FileCheck %s < %t
; Found by: state-then-getreg
; s_getreg reads the priority right after s_setprio has changed it.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1200 -o %t %s
; Analysis: waitless check --mcpu gfx1200 --only wait-states %t

; CHECK: s_setprio
; CHECK: {{(s_nop ([0-9]|1[0-5]))$}}
; CHECK: s_getreg_b32

define amdgpu_ps i32 @f() {
  call void @llvm.amdgcn.s.setprio(i16 1)
  %state = call i32 @llvm.amdgcn.s.getreg(i32 63492)
  ret i32 %state
}

declare void @llvm.amdgcn.s.setprio(i16)
declare i32 @llvm.amdgcn.s.getreg(i32)
