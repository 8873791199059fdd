; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1030 -o %t %s
; RUN: FileCheck %s < %t
; Found by: value-differs
; Two image loads with different dimensions are merged into one with those of the first.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1030 -stop-before=si-load-store-opt -o %t.before %s
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx1030 -stop-after=si-load-store-opt -o %t.after %s
; Analysis: waitless validate --mcpu gfx1030 --pass si-load-store-opt %t.before %t.after

; CHECK-DAG: dmask:0x1 dim:SQ_RSRC_IMG_3D
; CHECK-DAG: dmask:0x2 dim:SQ_RSRC_IMG_2D_ARRAY

define amdgpu_ps float @f(<8 x i32> inreg %image, i32 %x, i32 %y, i32 %z) {
  %red = call float @llvm.amdgcn.image.load.3d.f32.i32(i32 1, i32 %x, i32 %y, i32 %z, <8 x i32> %image, i32 0, i32 0)
  %green = call float @llvm.amdgcn.image.load.2darray.f32.i32(i32 2, i32 %x, i32 %y, i32 %z, <8 x i32> %image, i32 0, i32 0)
  %product = fmul float %red, %green
  ret float %product
}

declare float @llvm.amdgcn.image.load.3d.f32.i32(i32, i32, i32, i32, <8 x i32>, i32, i32)
declare float @llvm.amdgcn.image.load.2darray.f32.i32(i32, i32, i32, i32, <8 x i32>, i32, i32)
