// On gfx1200, audit finds wait-order-lost

kernel void f(global int *flags, int n) {
  int id = __builtin_amdgcn_workitem_id_x();
  for (int i = 0; i < n; i++)
    __scoped_atomic_store_n(flags + id, id, __ATOMIC_SEQ_CST, __MEMORY_SCOPE_DEVICE);
}
