; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -amdgpu-s-branch-bits=4 -amdgpu-long-branch-factor=0 -o %t %s
; RUN: FileCheck %s < %t
; Found by: write-before-wait
; The long branch takes registers that are dead at its target, and into which the clock is still being read. The flags
; stand in for a large function that has no pair reserved.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -amdgpu-s-branch-bits=4 -amdgpu-long-branch-factor=0 -o %t %s
; Analysis: waitless check --mcpu gfx900 --only counters %t

; CHECK: s_memtime [[TIME:s\[[0-9:]+\]]]
; CHECK-NOT: s_getpc_b64 [[TIME]]
; CHECK: {{s_waitcnt|s_setpc_b64}}

define amdgpu_ps void @f(i64 inreg %unused, i32 inreg %flag) {
  %time = call i64 @llvm.amdgcn.s.memtime()
  %wanted = icmp eq i32 %flag, 0
  br i1 %wanted, label %use, label %exit

use:
  call void asm sideeffect "v_nop\0Av_nop\0Av_nop\0Av_nop\0Av_nop\0Av_nop\0Av_nop\0Av_nop", "s"(i64 %time)
  br label %exit

exit:
  call void @llvm.amdgcn.s.sleep(i32 1)
  call void @llvm.amdgcn.s.sleep(i32 1)
  call void @llvm.amdgcn.s.sleep(i32 1)
  ret void
}

declare i64 @llvm.amdgcn.s.memtime()
declare void @llvm.amdgcn.s.sleep(i32)
