// On gfx1030, audit finds address-differs

kernel void f(global char *data) {
  local char tile[512];
  global char *own = data + 4 * (long)__builtin_amdgcn_workitem_id_x();
  __builtin_amdgcn_global_load_lds(own + 4096, tile, 4, 0, 0);
  __builtin_amdgcn_global_load_lds(own + 5120, tile + 256, 4, 0, 0);
}
