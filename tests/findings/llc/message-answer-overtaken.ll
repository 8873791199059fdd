; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1100 -o %t %s
; RUN: FileCheck %s < %t
; Found by: read-before-wait
; The answer is read after lgkmcnt(1). The younger message may have left by then, while the answer is still to come.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1100 -o %t %s
; Analysis: waitless check --mcpu gfx1100 --only counters %t

; CHECK: s_sendmsg_rtn_b32
; CHECK: s_waitcnt {{.*}}lgkmcnt({{0}})
; CHECK: s_mov_b32

define amdgpu_ps void @f() {
  %answer = call i32 @llvm.amdgcn.s.sendmsg.rtn.i32(i32 128)
  call void @llvm.amdgcn.s.sendmsg(i32 1, i32 0)
  call void @llvm.amdgcn.s.ttracedata(i32 %answer)
  ret void
}

declare i32 @llvm.amdgcn.s.sendmsg.rtn.i32(i32)
declare void @llvm.amdgcn.s.ttracedata(i32)
declare void @llvm.amdgcn.s.sendmsg(i32, i32)
