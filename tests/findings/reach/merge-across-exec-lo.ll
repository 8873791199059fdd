; On gfx1030, audit finds value-differs

target triple = "amdgcn-amd-amdpal"

define amdgpu_ps void @f(ptr addrspace(3) %p, i32 %x) {
  store i32 %x, ptr addrspace(3) %p
  call void @llvm.write_register.i32(metadata !0, i32 5)
  %q = getelementptr i32, ptr addrspace(3) %p, i32 2
  store i32 %x, ptr addrspace(3) %q
  ret void
}
!0 = !{!"exec_lo"}
