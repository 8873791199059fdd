; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -o %t %s
; RUN: FileCheck %s < %t
; Found by: effect-differs
; Three 16-bit stores become one with a format of four components. A typed store writes its whole format, so it also
; overwrites the two bytes that follow.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -stop-before=si-load-store-opt -o %t.before %s
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -stop-after=si-load-store-opt -o %t.after %s
; Analysis: waitless validate --mcpu gfx900 --pass si-load-store-opt %t.before %t.after

; CHECK-LABEL: f:
; CHECK-NOT: BUF_DATA_FORMAT_16_16_16_16

define amdgpu_ps void @f(<4 x i32> inreg %buffer, float %x, float %y, float %z) {
  call void @llvm.amdgcn.raw.tbuffer.store.f32(float %x, <4 x i32> %buffer, i32 0, i32 0, i32 114, i32 0)
  call void @llvm.amdgcn.raw.tbuffer.store.f32(float %y, <4 x i32> %buffer, i32 2, i32 0, i32 114, i32 0)
  call void @llvm.amdgcn.raw.tbuffer.store.f32(float %z, <4 x i32> %buffer, i32 4, i32 0, i32 114, i32 0)
  ret void
}

declare void @llvm.amdgcn.raw.tbuffer.store.f32(float, <4 x i32>, i32, i32, i32, i32)
