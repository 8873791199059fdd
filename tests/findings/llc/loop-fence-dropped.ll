; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx90a -o %t %s
; RUN: FileCheck %s < %t
; Found by: wait-order-lost
; The wait of a fence at the head of a loop is dropped before the back edge has been seen.
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx90a -stop-before=si-insert-waitcnts -o %t.before %s
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx90a -stop-after=si-insert-waitcnts -o %t.after %s
; Analysis: waitless validate --mcpu gfx90a --pass si-insert-waitcnts %t.before %t.after

; CHECK: Loop Header
; CHECK-NOT: s_barrier
; CHECK: s_waitcnt {{.*}}lgkmcnt(0)
; CHECK: s_barrier
; CHECK: ds_read_b32

@slots = addrspace(3) global [128 x i32] poison

define amdgpu_kernel void @swap_words(i32 %trips) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %mine = getelementptr i32, ptr addrspace(3) @slots, i32 %id
  %peer = xor i32 %id, 64
  %theirs = getelementptr i32, ptr addrspace(3) @slots, i32 %peer
  store i32 %id, ptr addrspace(3) %mine
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  br label %loop

loop:
  %left = phi i32 [ %trips, %entry ], [ %next, %loop ]
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %word = load i32, ptr addrspace(3) %theirs
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %more = add i32 %word, 1
  store i32 %more, ptr addrspace(3) %mine
  %next = add i32 %left, -1
  %again = icmp ne i32 %next, 0
  br i1 %again, label %loop, label %exit

exit:
  ret void
}

declare i32 @llvm.amdgcn.workitem.id.x()
declare void @llvm.amdgcn.s.barrier()
