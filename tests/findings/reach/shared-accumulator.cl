// On gfx942, audit finds mfma-then-same-c

typedef float float4_ __attribute__((ext_vector_type(4)));
typedef _Float16 half4_ __attribute__((ext_vector_type(4)));

kernel void f(global float4_ *data, half4_ x, float y) {
  float4_ sum = __builtin_amdgcn_mfma_f32_16x16x16f16(x, x, data[1], 0, 0, 0);
  *data = __builtin_amdgcn_mfma_f32_16x16x4f32(y, y, sum, 0, 0, 0);
}
