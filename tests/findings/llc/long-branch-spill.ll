; RUN: llc -mtriple=amdgcn-amd-amdhsa -amdgpu-s-branch-bits=5 -amdgpu-long-branch-factor=0 -mcpu=gfx600 -o %t %s
; RUN: FileCheck %s < %t
; Found by: source-overwritten
; No SGPRs are free for the long branch, so v0 is stored to take two. It is overwritten before the store has read it.
; Analysis: llc -mtriple=amdgcn-amd-amdhsa -amdgpu-s-branch-bits=5 -amdgpu-long-branch-factor=0 -mcpu=gfx600 -o %t %s
; Analysis: waitless check --mcpu gfx600 --only counters --enable source-overwritten %t

; CHECK: buffer_store_dword
; CHECK: s_waitcnt {{.*}}expcnt({{0}})
; CHECK: v_writelane_b32

define amdgpu_kernel void @f() "amdgpu-num-sgpr"="24" {
  %all = call { <16 x i32>, i64, i64 } asm sideeffect "", "={s[0:15]},={s[20:21]},={vcc}"()
  %wide = extractvalue { <16 x i32>, i64, i64 } %all, 0
  %pair = extractvalue { <16 x i32>, i64, i64 } %all, 1
  %mask = extractvalue { <16 x i32>, i64, i64 } %all, 2
  %n = extractelement <16 x i32> %wide, i32 0
  %skip = icmp eq i32 %n, 0
  br i1 %skip, label %far, label %near
near:
  call void asm sideeffect "v_nop\0Av_nop\0Av_nop\0Av_nop\0Av_nop\0Av_nop\0Av_nop\0Av_nop\0Av_nop", ""()
  br label %far
far:
  call void asm sideeffect "", "{s[0:15]},{s[20:21]},{vcc}"(<16 x i32> %wide, i64 %pair, i64 %mask)
  ret void
}
