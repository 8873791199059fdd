// On gfx1100, audit finds read-before-wait

kernel void f(global unsigned *out) {
  unsigned answer = __builtin_amdgcn_s_sendmsg_rtn(128);
  __builtin_amdgcn_s_sendmsg(1, 0);
  __builtin_amdgcn_s_ttracedata(answer);
}
