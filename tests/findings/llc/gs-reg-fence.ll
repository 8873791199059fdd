; RUN: llc -stop-after=si-insert-waitcnts -mtriple=amdgcn -mcpu=gfx1100 -o %t %s
; RUN: waitless check --mcpu gfx1100 --mattr=+wavefrontsize32 --only ordering --needless --format json %t > %t.json
; RUN: grep -F '"needless":[]' %t.json
; Found by: needless
; Review D146031: an access without a memory operand is fenced as if it were an atomic of the whole system.

declare i32 @llvm.amdgcn.ds.add.gs.reg.rtn.i32(i32, i32 immarg)
define amdgpu_gs void @reserve_slots(i32 %prims) {
  %bytes = shl i32 %prims, 1
  %first = call i32 @llvm.amdgcn.ds.add.gs.reg.rtn.i32(i32 %bytes, i32 0)
  ret void
}
