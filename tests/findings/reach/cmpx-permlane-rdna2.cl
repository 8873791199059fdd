// On gfx1030, audit finds cmpx-then-permlane

kernel void f(global int *data) {
  int id = __builtin_amdgcn_workitem_id_x();
  if (id < 16)
    __asm__ volatile("" : : "v"(__builtin_amdgcn_permlane16(id, id, 0, 0, 0, 0)));
}
