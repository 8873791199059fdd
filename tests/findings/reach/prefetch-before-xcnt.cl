// On gfx1250, audit finds address-before-prefetch

kernel void f(global float *data, constant float *later) {
  float x = data[__builtin_amdgcn_workitem_id_x()];
  __builtin_amdgcn_sched_barrier(0);
  __builtin_amdgcn_s_prefetch_data(later, 0);
  *data = x;
}
