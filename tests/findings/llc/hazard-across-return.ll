; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1100 -o %t %s
; RUN: FileCheck %s < %t
; Found by: trans-use
; The callee returns the result of a transcendental and the caller reads it at once. Neither of them waits.
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1100 -o %t %s
; Analysis: waitless check --mcpu gfx1100 --only wait-states %t

; CHECK: v_rcp_f32
; CHECK: s_waitcnt_depctr
; CHECK: v_add_f32

define internal float @inverse(float %x) noinline {
  %result = call float @llvm.amdgcn.rcp.f32(float %x)
  ret float %result
}

define amdgpu_kernel void @f(ptr addrspace(1) %out, float %x) {
  %inverse = call float @inverse(float %x)
  %sum = fadd float %inverse, 1.0
  store float %sum, ptr addrspace(1) %out
  ret void
}

declare float @llvm.amdgcn.rcp.f32(float)
