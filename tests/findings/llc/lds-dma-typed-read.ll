; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1030 -o %t %s
; RUN: FileCheck %s < %t
; Found by: lds-copy-overlap
; The read has a type for alias analysis, so only copies with an alias scope are compared with it, and this one has
; none.
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1030 -o %t %s
; Analysis: waitless check --mcpu gfx1030 --only counters %t

; CHECK: global_load_dword
; CHECK: s_waitcnt {{.*}}vmcnt({{0}})
; CHECK: ds_read_b32

define void @f(ptr addrspace(1) %from, ptr addrspace(3) inreg %tile) {
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) %tile, i32 4, i32 0, i32 0)
  %word = load i32, ptr addrspace(3) %tile, !tbaa !0
  store i32 %word, ptr addrspace(1) %from
  ret void
}

declare void @llvm.amdgcn.global.load.lds(ptr addrspace(1), ptr addrspace(3), i32, i32, i32)

!0 = !{!1, !1, i64 0}
!1 = !{!"int", !2, i64 0}
!2 = !{!"types"}
