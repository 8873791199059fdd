; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx9-4-generic -o %t %s
; RUN: FileCheck %s < %t
; Found by: mfma-then-valu-read
; The generic target gets the distances of gfx942, and its code also runs on gfx950, which needs one wait state more.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx9-4-generic -o %t %s
; Analysis: waitless check --mcpu gfx9-4-generic --only wait-states %t

; CHECK: v_mfma_f32_16x16x16_f16
; CHECK: {{(s_nop 6[[:space:]]+s_nop ([0-9]|1[0-5])|s_nop ([7-9]|1[0-5]))$}}
; CHECK: v_accvgpr_read_b32

define amdgpu_ps float @f(<4 x half> %x) {
  %product = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> %x, <4 x half> %x, <4 x float> zeroinitializer, i32 0, i32 0, i32 0)
  %element = extractelement <4 x float> %product, i32 1
  ret float %element
}

declare <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half>, <4 x half>, <4 x float>, i32, i32, i32)
