; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1250 -o %t %s
; RUN: FileCheck %s < %t
; Found by: address-before-prefetch
; A scalar prefetch starts while the address of a vector load may still be in translation.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1250 -o %t %s
; Analysis: waitless check --mcpu gfx1250 --only counters %t

; CHECK: global_load_b32 v0
; CHECK: s_wait_{{xcnt|loadcnt}} {{(0x)?0}}
; CHECK: s_prefetch_data

define amdgpu_ps float @f(ptr addrspace(4) inreg %later, ptr addrspace(1) %now) {
  %value = load float, ptr addrspace(1) %now
  call void @llvm.amdgcn.sched.barrier(i32 0)
  call void @llvm.amdgcn.s.prefetch.data.p4(ptr addrspace(4) %later, i32 0)
  ret float %value
}

declare void @llvm.amdgcn.sched.barrier(i32)
declare void @llvm.amdgcn.s.prefetch.data.p4(ptr addrspace(4), i32)
