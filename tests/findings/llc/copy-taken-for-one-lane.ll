; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx900 -stop-after=si-load-store-opt -o %t %s
; RUN: FileCheck %s < %t
; Found by: aliasing-order-lost
; The copy writes four bytes for each lane, and its memory operand has only the first lane's. So the store to the
; third lane's bytes is moved below it.
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx900 -stop-before=si-load-store-opt -o %t.before %s
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx900 -stop-after=si-load-store-opt -o %t.after %s
; Analysis: waitless validate --mcpu gfx900 --pass si-load-store-opt %t.before %t.after

; CHECK: DS_WRITE
; CHECK: GLOBAL_LOAD_LDS_DWORD

define void @f(ptr addrspace(1) %from, ptr addrspace(3) inreg %to, i32 %x) {
  %third = getelementptr i32, ptr addrspace(3) %to, i32 2
  store i32 %x, ptr addrspace(3) %third
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) %to, i32 4, i32 0, i32 0)
  %beyond = getelementptr i32, ptr addrspace(3) %to, i32 100
  store i32 %x, ptr addrspace(3) %beyond
  ret void
}

declare void @llvm.amdgcn.global.load.lds(ptr addrspace(1), ptr addrspace(3), i32, i32, i32)
