// On gfx900, audit finds vmem-clause

kernel void f(global int *global *rows, global int *out) {
  int id = __builtin_amdgcn_workitem_id_x();
  global int *first = rows[id], *second = rows[id + 64];
  __asm__ volatile("" : "+v"(first), "+v"(second));
  int x = *first;
  __asm__ volatile("" : : : "memory");
  *out = x + *second;
}
