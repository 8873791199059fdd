; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx90a -o %t %s
; RUN: FileCheck %s < %t
; Found by: dot-then-mfma
; A matrix instruction reads a dot product after 2 wait states. The manuals ask for 3, and llc adds none.
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx90a -o %t %s
; Analysis: waitless check --mcpu gfx90a --only wait-states %t

; CHECK: v_dot4c_i32_i8_e32
; CHECK: {{(s_nop ([0-9]|1[0-5]))$}}
; CHECK: v_mfma_i32_4x4x4i8

define amdgpu_kernel void @f(ptr addrspace(1) %out) {
  %x = call i32 @llvm.amdgcn.workitem.id.x()
  %dot = call i32 @llvm.amdgcn.sdot4(i32 %x, i32 %x, i32 %x, i1 false)
  %product = call <4 x i32> @llvm.amdgcn.mfma.i32.4x4x4i8(i32 %dot, i32 %x, <4 x i32> zeroinitializer, i32 0, i32 0, i32 0)
  store <4 x i32> %product, ptr addrspace(1) %out
  ret void
}

declare i32 @llvm.amdgcn.workitem.id.x()
declare i32 @llvm.amdgcn.sdot4(i32, i32, i32, i1)
declare <4 x i32> @llvm.amdgcn.mfma.i32.4x4x4i8(i32, i32, <4 x i32>, i32, i32, i32)
