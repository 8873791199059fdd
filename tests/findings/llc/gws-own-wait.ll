; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1030 -o %t %s
; RUN: FileCheck %s < %t
; Found by: ordered-gds-then-end
; The program ends directly after the wait for an ordered-count, GWS or GS-register operation.
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1030 -o %t %s
; Analysis: waitless check --mcpu gfx1030 --mattr=+wavefrontsize32 --only counters --enable ordered-gds-then-end %t

; CHECK: ds_gws_barrier
; CHECK: {{(s_nop ([0-9]|1[0-5]))$}}
; CHECK: s_endpgm

define amdgpu_kernel void @f(i32 %count) {
  call void @llvm.amdgcn.ds.gws.barrier(i32 %count, i32 0)
  ret void
}

declare void @llvm.amdgcn.ds.gws.barrier(i32, i32)
