; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1100 -o %t %s
; RUN: waitless check --mcpu gfx1100 --only counters %t
; Found by: read-before-wait
; The answer is read after lgkmcnt(1). The younger message may have left by then, while the answer is still to come.

define amdgpu_ps void @f() {
  %answer = call i32 @llvm.amdgcn.s.sendmsg.rtn.i32(i32 128)
  call void @llvm.amdgcn.s.sendmsg(i32 1, i32 0)
  call void @llvm.amdgcn.s.ttracedata(i32 %answer)
  ret void
}

declare i32 @llvm.amdgcn.s.sendmsg.rtn.i32(i32)
declare void @llvm.amdgcn.s.ttracedata(i32)
declare void @llvm.amdgcn.s.sendmsg(i32, i32)
