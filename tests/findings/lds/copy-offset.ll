; llc 22.1.8 -mcpu=gfx1030: si-load-store-opt moves constant parts of the global addresses into the offsets of the
; copies. The hardware adds that offset to the LDS address as well, and M0 is not corrected.
target triple = "amdgcn-amd-amdhsa"

@tile = internal addrspace(3) global [192 x i32] poison

define amdgpu_kernel void @copy_offset(ptr addrspace(1) %in) "amdgpu-flat-work-group-size"="32,32" {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(1) %in, i32 %id
  %first = getelementptr i8, ptr addrspace(1) %own, i64 4096
  %second = getelementptr i8, ptr addrspace(1) %own, i64 5120
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %first, ptr addrspace(3) @tile, i32 4, i32 0, i32 0)
  %next = getelementptr i8, ptr addrspace(3) @tile, i32 256
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %second, ptr addrspace(3) %next, i32 4, i32 0, i32 0)
  ret void
}
