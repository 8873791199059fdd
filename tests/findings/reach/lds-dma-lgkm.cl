// On gfx942, audit finds read-before-wait

kernel void f(global float *data, int n) {
  local float tile[64];
  float old = tile[n & 63];
  __builtin_amdgcn_global_load_lds(data, tile, 4, 0, 0);
  data[64] = old + 1;
}
