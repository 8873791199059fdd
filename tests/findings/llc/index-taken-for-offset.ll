; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -stop-after=si-load-store-opt -o %t %s
; RUN: FileCheck %s < %t
; Found by: aliasing-order-lost
; The store takes %i as an offset in bytes and the loads take it as an index. The constant offsets differ, so the
; second load is moved above the store, which may write its bytes.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -stop-before=si-load-store-opt -o %t.before %s
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -stop-after=si-load-store-opt -o %t.after %s
; Analysis: waitless validate --mcpu gfx900 --pass si-load-store-opt %t.before %t.after

; CHECK: BUFFER_STORE_DWORD
; CHECK: BUFFER_LOAD_DWORD

define amdgpu_ps float @f(<4 x i32> inreg %buffer, i32 %i, float %x) {
  %after = add i32 %i, 16
  %first = call float @llvm.amdgcn.struct.buffer.load.f32(<4 x i32> %buffer, i32 %i, i32 0, i32 0, i32 0)
  call void @llvm.amdgcn.raw.buffer.store.f32(float %x, <4 x i32> %buffer, i32 %after, i32 0, i32 0)
  %second = call float @llvm.amdgcn.struct.buffer.load.f32(<4 x i32> %buffer, i32 %i, i32 4, i32 0, i32 0)
  %sum = fsub float %first, %second
  ret float %sum
}

declare float @llvm.amdgcn.struct.buffer.load.f32(<4 x i32>, i32, i32, i32, i32)
declare void @llvm.amdgcn.raw.buffer.store.f32(float, <4 x i32>, i32, i32, i32)
