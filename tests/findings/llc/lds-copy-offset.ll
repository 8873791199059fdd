; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1030 -o %t %s
; RUN: FileCheck %s < %t
; Found by: address-differs
; A constant moves from the global address into the offset, which also moves the place in LDS.
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1030 -stop-before=si-load-store-opt -o %t.before %s
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1030 -stop-after=si-load-store-opt -o %t.after %s
; Analysis: waitless validate --mcpu gfx1030 --pass si-load-store-opt %t.before %t.after

; CHECK-LABEL: copy:
; CHECK-NOT: offset:{{.*}} lds

target triple = "amdgcn-amd-amdhsa"

define void @copy(ptr addrspace(1) %from, ptr addrspace(3) inreg %to) {
  %first = getelementptr i8, ptr addrspace(1) %from, i64 4096
  %second = getelementptr i8, ptr addrspace(1) %from, i64 5120
  %third = getelementptr i8, ptr addrspace(1) %from, i64 6144
  %upper = getelementptr i8, ptr addrspace(3) %to, i32 256
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %first, ptr addrspace(3) %to, i32 4, i32 0, i32 0)
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %second, ptr addrspace(3) %upper, i32 4, i32 0, i32 0)
  %word = load i32, ptr addrspace(1) %third
  store i32 %word, ptr addrspace(1) %from
  ret void
}

declare void @llvm.amdgcn.global.load.lds(ptr addrspace(1), ptr addrspace(3), i32, i32, i32)
