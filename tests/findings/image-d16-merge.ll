; si-load-store-opt merges two 16-bit image loads, and takes the second channel from a word that is not written.
; RUN: waitless audit --mcpu gfx900 %s
target triple = "amdgcn-amd-amdpal"

define amdgpu_ps half @channels(<8 x i32> inreg %image, i32 %x) {
  %red = call half @llvm.amdgcn.image.load.1d.f16.i32(i32 1, i32 %x, <8 x i32> %image, i32 0, i32 0)
  %green = call half @llvm.amdgcn.image.load.1d.f16.i32(i32 2, i32 %x, <8 x i32> %image, i32 0, i32 0)
  %difference = fsub half %red, %green
  ret half %difference
}
