; RUN: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -o %t %s
; RUN: FileCheck %s < %t
; Found by: effect-lost
; Two 16-bit image loads are merged, and the second channel is taken from a word that is not written.
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -stop-before=si-load-store-opt -o %t.before %s
; Analysis: llc -mtriple=amdgcn-amd-amdpal -mcpu=gfx900 -stop-after=si-load-store-opt -o %t.after %s
; Analysis: waitless validate --mcpu gfx900 --pass si-load-store-opt %t.before %t.after

; CHECK-LABEL: channels:
; CHECK-NOT: image_load v[{{.*}} dmask:0x3 {{.*}}d16

target triple = "amdgcn-amd-amdpal"

define amdgpu_ps half @channels(<8 x i32> inreg %image, i32 %x) {
  %red = call half @llvm.amdgcn.image.load.1d.f16.i32(i32 1, i32 %x, <8 x i32> %image, i32 0, i32 0)
  %green = call half @llvm.amdgcn.image.load.1d.f16.i32(i32 2, i32 %x, <8 x i32> %image, i32 0, i32 0)
  %difference = fsub half %red, %green
  ret half %difference
}

declare half @llvm.amdgcn.image.load.1d.f16.i32(i32, i32, <8 x i32>, i32, i32)
