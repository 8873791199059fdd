// On gfx1030, audit finds lds-copy-overlap

kernel void f(global float *data, int n) {
  local float first[64], second[64];
  float sum = 0;
  __builtin_amdgcn_global_load_lds(data, second, 4, 0, 0);
#pragma nounroll
  for (int i = 0; i < n; i++) {
    sum += first[i & 63];
    __builtin_amdgcn_global_load_lds(data + i, first, 4, 0, 0);
  }
  data[64] = sum;
}
