; A kernel with a loop, LDS, a call, a global's address, atomics, 16-bit and DPP operations, and inline assembly.
target triple = "amdgcn-amd-amdhsa"

@table = addrspace(4) constant [4 x float] [float 1.0, float 2.0, float 3.0, float 4.0]
@shared = addrspace(3) global [256 x float] poison

define float @scale(float %x) noinline {
  %y = call float @llvm.amdgcn.rcp.f32(float %x)
  ret float %y
}

define amdgpu_kernel void @mixed(ptr addrspace(1) %in, ptr addrspace(1) %out, ptr %any, i32 %count) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %slot = getelementptr float, ptr addrspace(3) @shared, i32 %id
  br label %loop

loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %sum = phi float [ 0.0, %entry ], [ %more, %loop ]
  %at = add i32 %i, %id
  %p = getelementptr float, ptr addrspace(1) %in, i32 %at
  %q = getelementptr float, ptr addrspace(1) %p, i32 100
  %r = getelementptr half, ptr addrspace(1) %p, i32 301
  %a = load float, ptr addrspace(1) %p
  %b = load float, ptr addrspace(1) %q
  %h = load half, ptr addrspace(1) %r
  %square = fmul half %h, %h
  %c = fpext half %square to float
  store float %a, ptr addrspace(3) %slot
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %d = load float, ptr addrspace(3) @shared
  %ab = fmul float %a, %b
  %cd = fsub float %c, %d
  %term = fmul float %ab, %cd
  %more = fadd float %sum, %term
  %next = add i32 %i, 1
  %again = icmp slt i32 %next, %count
  br i1 %again, label %loop, label %done

done:
  %t = getelementptr float, ptr addrspace(4) @table, i32 %id
  %factor = load float, ptr addrspace(4) %t
  %scaled = call float @scale(float %factor)
  %total = fmul float %more, %scaled
  %bits = bitcast float %total to i32
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 %id, i32 %bits, i32 273, i32 15, i32 15, i1 false)
  %twice = call i32 asm "v_mov_b32 $0, $1\0A\09v_lshlrev_b32 $0, 1, $0", "=v,v"(i32 %moved)
  %old = atomicrmw add ptr addrspace(1) %out, i32 %twice syncscope("agent") acq_rel
  store i32 %old, ptr %any
  ret void
}
