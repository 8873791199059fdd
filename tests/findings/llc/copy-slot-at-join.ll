; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1030 -o %t %s
; RUN: FileCheck %s < %t
; Found by: lds-copy-overlap
; The list of pending copies is not merged where paths join. So the read is compared only with the copy before the
; loop, and not with that of the previous trip.
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1030 -o %t %s
; Analysis: waitless check --mcpu gfx1030 --only counters %t

; CHECK: s_waitcnt {{.*}}vmcnt({{0}})
; CHECK: ds_read_b32

@first = internal addrspace(3) global [64 x i32] poison
@second = internal addrspace(3) global [64 x i32] poison

define amdgpu_kernel void @f(ptr addrspace(1) %from, i32 %trips) {
entry:
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) @second, i32 4, i32 0, i32 0)
  br label %loop

loop:
  %left = phi i32 [ %trips, %entry ], [ %next, %loop ]
  %word = load i32, ptr addrspace(3) @first
  call void asm sideeffect "", "v"(i32 %word)
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) @first, i32 4, i32 0, i32 0)
  %next = add i32 %left, -1
  %again = icmp ne i32 %next, 0
  br i1 %again, label %loop, label %exit

exit:
  ret void
}

declare void @llvm.amdgcn.global.load.lds(ptr addrspace(1), ptr addrspace(3), i32, i32, i32)
