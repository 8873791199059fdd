// On gfx1200, audit finds state-then-getreg

kernel void f(global int *data) {
  __builtin_amdgcn_s_setprio(1);
  *data = __builtin_amdgcn_s_getreg(0xf804);
}
