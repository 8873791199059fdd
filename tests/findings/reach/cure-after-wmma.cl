// On gfx1100, audit finds trans-use

kernel void f(global int *data) {
  int id = __builtin_amdgcn_workitem_id_x();
  int inverse = __builtin_astype(__builtin_amdgcn_rcpf(id), int);
  __asm__ volatile("" : "+v"(inverse));
  if (id < 16)
    __asm__ volatile("" : : "v"(__builtin_amdgcn_permlane16(inverse, inverse, 0, 0, 0, 0)));
}
