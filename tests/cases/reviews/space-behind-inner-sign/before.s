.text
k:
  v_add_f32_e64 v0, -2.0, v1
  global_store_dword v[4:5], v0, off
  s_endpgm
