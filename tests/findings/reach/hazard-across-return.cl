// On gfx1100, audit finds trans-use

__attribute__((noinline)) static float inverse(float x) { return __builtin_amdgcn_rcpf(x); }

kernel void f(global float *data, float x) { *data = inverse(x) + 1; }
