; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx942 -o %t %s
; RUN: FileCheck %s < %t
; Found by: mfma-then-same-c
; Two matrix instructions of different kinds share an accumulator back to back, as if the result were forwarded.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx942 -o %t %s
; Analysis: waitless check --mcpu gfx942 --only wait-states %t

; CHECK: v_mfma_f32_16x16x16_f16
; CHECK: {{(s_nop ([4-9]|1[0-5]))$}}
; CHECK: v_mfma_f32_16x16x4_f32

define amdgpu_ps <4 x float> @f(<4 x float> %start, <4 x half> %x, float %y) {
  %first = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> %x, <4 x half> %x, <4 x float> %start, i32 0, i32 0, i32 0)
  %second = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x4f32(float %y, float %y, <4 x float> %first, i32 0, i32 0, i32 0)
  ret <4 x float> %second
}

declare <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half>, <4 x half>, <4 x float>, i32, i32, i32)
declare <4 x float> @llvm.amdgcn.mfma.f32.16x16x4f32(float, float, <4 x float>, i32, i32, i32)
