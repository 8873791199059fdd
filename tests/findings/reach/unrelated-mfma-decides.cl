// On gfx90a, audit finds mfma-then-ab

typedef float float4_ __attribute__((ext_vector_type(4)));

kernel void f(global float4_ *data, float x, int n) {
  float4_ sum = data[1];
  __asm__ volatile("" : "+v"(sum), "+v"(x));
  float factor = __builtin_amdgcn_mfma_f32_16x16x4f32(x, x, sum, 0, 0, 0)[0];
#pragma nounroll
  do
    sum = __builtin_amdgcn_mfma_f32_4x4x1f32(factor, x, sum, 0, 0, 0);
  while (--n);
  *data = sum;
}
