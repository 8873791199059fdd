; si-load-store-opt moves a constant from the global address into the offset, which also moves the place in LDS.
; RUN: waitless audit --mcpu gfx1030 %s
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
