; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -o %t %s
; RUN: FileCheck %s < %t
; Found by: effect-differs
; The first load has two results and a format of one component, so its second result is 0. Merged with its neighbour,
; it reads that result from memory.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -stop-before=si-load-store-opt -o %t.before %s
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -stop-after=si-load-store-opt -o %t.after %s
; Analysis: waitless validate --mcpu gfx900 --pass si-load-store-opt %t.before %t.after

; CHECK-LABEL: f:
; CHECK-NOT: BUF_DATA_FORMAT_32_32

define amdgpu_ps float @f(<4 x i32> inreg %buffer) {
  %pair = call <2 x float> @llvm.amdgcn.raw.tbuffer.load.v2f32(<4 x i32> %buffer, i32 0, i32 0, i32 116, i32 0)
  %third = call float @llvm.amdgcn.raw.tbuffer.load.f32(<4 x i32> %buffer, i32 8, i32 0, i32 116, i32 0)
  %zero = extractelement <2 x float> %pair, i32 1
  %sum = fadd float %zero, %third
  ret float %sum
}

declare <2 x float> @llvm.amdgcn.raw.tbuffer.load.v2f32(<4 x i32>, i32, i32, i32, i32)
declare float @llvm.amdgcn.raw.tbuffer.load.f32(<4 x i32>, i32, i32, i32, i32)
