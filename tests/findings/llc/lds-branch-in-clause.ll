; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1010 -o %t %s
; RUN: FileCheck %s < %t
; Found by: lds-branch-vmem
; The workaround runs only in a function with both kinds of access, and the search for them does not look into
; clauses. With one load, the wait is there.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1010 -o %t %s
; Analysis: waitless check --mcpu gfx1010 --only wait-states %t

; CHECK: global_load_dword
; CHECK: s_waitcnt_vscnt null, {{(0x)?0}}
; CHECK: ds_write_b32

define amdgpu_ps void @f(ptr addrspace(1) %from, ptr addrspace(3) %to, i32 inreg %flag) {
  %far = getelementptr i32, ptr addrspace(1) %from, i32 100
  %first = load i32, ptr addrspace(1) %from
  %second = load i32, ptr addrspace(1) %far
  %sum = add i32 %first, %second
  call void asm sideeffect "", "v"(i32 %sum)
  %wanted = icmp eq i32 %flag, 0
  br i1 %wanted, label %keep, label %exit

keep:
  store i32 %sum, ptr addrspace(3) %to
  br label %exit

exit:
  ret void
}
