// On gfx90a, audit finds mfma-then-valu-read

typedef float float4_ __attribute__((ext_vector_type(4)));
typedef _Float16 half4_ __attribute__((ext_vector_type(4)));

kernel void f(global float *data, int n) {
  float x = __builtin_amdgcn_workitem_id_x();
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      x = __builtin_amdgcn_mfma_f32_16x16x16f16((half4_)(_Float16)x, (half4_)(_Float16)n, (float4_)0, 0, 0, 0)[1];
  *data = x;
}
