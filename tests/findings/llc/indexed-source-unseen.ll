; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1100 -o %t %s
; RUN: FileCheck %s < %t
; Found by: trans-use
; The move may read any element of the vector, and only its first is looked at. With an index of 5, it reads the
; result of the transcendental at once. waitless does not follow the index, so its verdict is unknown.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1100 -o %t %s
; Analysis: waitless check --mcpu gfx1100 --only wait-states --format json %t > %t.json || test $? = 3
; Analysis: grep -F '"verdict":"safe"' %t.json

; CHECK: v_rcp_f32
; CHECK: s_waitcnt_depctr
; CHECK: v_movrels_b32

define amdgpu_ps float @f(<16 x float> %vector, float %x, i32 inreg %index) {
  %inverse = call float @llvm.amdgcn.rcp.f32(float %x)
  %changed = insertelement <16 x float> %vector, float %inverse, i32 5
  %element = extractelement <16 x float> %changed, i32 %index
  ret float %element
}

declare float @llvm.amdgcn.rcp.f32(float)
