// On gfx1250, audit finds setreg-mode

kernel void f(global float *data, unsigned n) {
  unsigned id = __builtin_amdgcn_workitem_id_x();
  data[id] = (_Float16)(float)id * (_Float16)(int)n;
}
