// On gfx950, audit finds dgemm-then-overwrite

typedef double double4_ __attribute__((ext_vector_type(4)));

kernel void f(global double4_ *data, double x) {
  double4_ product = __builtin_amdgcn_mfma_f64_16x16x4f64(x, x, (double4_)0, 0, 0, 0);
  product[0] = 0;
  *data = product;
}
