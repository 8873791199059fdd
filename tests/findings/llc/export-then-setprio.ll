; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1150 -o %t %s
; RUN: FileCheck %s < %t
; Found by: export-priority
; The program's own s_setprio 0 is taken for the whole sequence that must follow an export.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1150 -o %t %s
; Analysis: waitless check --mcpu gfx1150 --only wait-states %t

; CHECK: exp mrt0
; CHECK-NEXT: s_setprio 0
; CHECK-NEXT: {{s_waitcnt.expcnt}}
; CHECK-NEXT: s_nop

define amdgpu_ps void @f(float %x, ptr addrspace(1) %p) {
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %x, float %x, float %x, float %x, i1 true, i1 false)
  call void @llvm.amdgcn.s.setprio(i16 0)
  store float %x, ptr addrspace(1) %p
  ret void
}

declare void @llvm.amdgcn.exp.f32(i32, i32, float, float, float, float, i1, i1)
declare void @llvm.amdgcn.s.setprio(i16)
