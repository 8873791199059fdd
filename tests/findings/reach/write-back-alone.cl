// On gfx942, audit finds write-back-pending

kernel void f(global int *flags) {
  __scoped_atomic_store_n(flags + __builtin_amdgcn_workitem_id_x(), 1, __ATOMIC_RELEASE, __MEMORY_SCOPE_SYSTEM);
}
