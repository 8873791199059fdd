// On gfx90a, audit finds dot-then-mfma

typedef int int4_ __attribute__((ext_vector_type(4)));

kernel void f(global int4_ *data) {
  int id = __builtin_amdgcn_workitem_id_x();
  int dot = __builtin_amdgcn_sdot4(id, id, id, 0);
  *data = __builtin_amdgcn_mfma_i32_4x4x4i8(dot, id, (int4_)0, 0, 0, 0);
}
