// On gfx9-4-generic, audit finds mfma-then-valu-read

typedef float float4_ __attribute__((ext_vector_type(4)));
typedef _Float16 half4_ __attribute__((ext_vector_type(4)));

kernel void f(global float *data, half4_ x) {
  *data = __builtin_amdgcn_mfma_f32_16x16x16f16(x, x, (float4_)0, 0, 0, 0)[1] + 1;
}
