// On gfx942, audit finds wide-store-data

typedef unsigned words __attribute__((ext_vector_type(4)));

kernel void f(global void *data, int n) {
  __amdgpu_buffer_rsrc_t buffer = __builtin_amdgcn_make_buffer_rsrc(data, 0, 4096, 0);
  words x = __builtin_amdgcn_workitem_id_x();
  __builtin_amdgcn_raw_buffer_store_b128(x, buffer, 0, n, 0);
  __builtin_amdgcn_raw_buffer_store_b128(x + 1, buffer, 16, n, 0);
}
