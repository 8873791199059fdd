// On gfx90a, audit finds mfma-then-overlapping-c

typedef float float4_ __attribute__((ext_vector_type(4)));
typedef float float16_ __attribute__((ext_vector_type(16)));

kernel void f(global float16_ *data, float x) {
  float16_ sum = *data;
  __asm__ volatile("" : "+v"(sum), "+v"(x));
  sum.s0123 = __builtin_amdgcn_mfma_f32_16x16x4f32(x, x, sum.s0123, 0, 0, 0);
  __builtin_amdgcn_sched_barrier(0);
  sum.s4567 = __builtin_amdgcn_mfma_f32_4x4x1f32(x, x, sum.s4567, 0, 0, 0);
  *data = __builtin_amdgcn_mfma_f32_16x16x1f32(x, x, sum, 0, 0, 0);
}
