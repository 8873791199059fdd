// On gfx942, audit finds mfma-then-overwrite

typedef float float16_ __attribute__((ext_vector_type(16)));

kernel void f(global float *data, int n) {
  float x = 1;
  for (int i = 0; i < n; i++) {
    x += __builtin_amdgcn_s_getreg(0xf801);
    x = __builtin_amdgcn_mfma_f32_32x32x2f32(x, n, (float16_)x, 0, 0, 0)[15];
  }
  data[__builtin_amdgcn_workitem_id_x()] = x;
}
