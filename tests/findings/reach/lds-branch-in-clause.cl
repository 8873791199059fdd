// On gfx1010, audit finds lds-branch-vmem

kernel void f(global const int *data, local int *sums, int n) {
  int id = __builtin_amdgcn_workitem_id_x();
  int sum = data[id] + data[id + 100];
  __asm__ volatile("" : "+v"(sum));
  if (n > 3)
    sums[id] = sum;
}
