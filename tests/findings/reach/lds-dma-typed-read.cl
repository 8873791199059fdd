// On gfx942, audit finds lds-copy-overlap

kernel void f(global float *data, int n) {
  local float tile[64];
  __builtin_amdgcn_global_load_lds(data, tile, 4, 0, 0);
  data[64] = tile[n & 63];
}
