; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -o %t %s
; RUN: FileCheck %s < %t
; Found by: m0-then-index
; A 16-bit interpolation directly follows the write of M0, where a 32-bit one gets a wait state.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -o %t %s
; Analysis: waitless check --mcpu gfx900 --only wait-states %t

; CHECK: s_mov_b32
; CHECK: {{(s_nop ([0-9]|1[0-5]))$}}
; CHECK: v_interp_p1ll_f16

define amdgpu_ps float @f(float %i, i32 inreg %m0) #0 {
  %first = call float @llvm.amdgcn.interp.p1.f16(float %i, i32 1, i32 2, i1 0, i32 %m0)
  ret float %first
}

declare float @llvm.amdgcn.interp.p1.f16(float, i32, i32, i1, i32)

attributes #0 = { strictfp }
