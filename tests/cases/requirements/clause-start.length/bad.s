k:
	s_clause 32
	global_load_b32 v0, v[100:101], off
	global_load_b32 v1, v[100:101], off
	global_load_b32 v2, v[100:101], off
	global_load_b32 v3, v[100:101], off
	global_load_b32 v4, v[100:101], off
	global_load_b32 v5, v[100:101], off
	global_load_b32 v6, v[100:101], off
	global_load_b32 v7, v[100:101], off
	global_load_b32 v8, v[100:101], off
	global_load_b32 v9, v[100:101], off
	global_load_b32 v10, v[100:101], off
	global_load_b32 v11, v[100:101], off
	global_load_b32 v12, v[100:101], off
	global_load_b32 v13, v[100:101], off
	global_load_b32 v14, v[100:101], off
	global_load_b32 v15, v[100:101], off
	global_load_b32 v16, v[100:101], off
	global_load_b32 v17, v[100:101], off
	global_load_b32 v18, v[100:101], off
	global_load_b32 v19, v[100:101], off
	global_load_b32 v20, v[100:101], off
	global_load_b32 v21, v[100:101], off
	global_load_b32 v22, v[100:101], off
	global_load_b32 v23, v[100:101], off
	global_load_b32 v24, v[100:101], off
	global_load_b32 v25, v[100:101], off
	global_load_b32 v26, v[100:101], off
	global_load_b32 v27, v[100:101], off
	global_load_b32 v28, v[100:101], off
	global_load_b32 v29, v[100:101], off
	global_load_b32 v30, v[100:101], off
	global_load_b32 v31, v[100:101], off
	global_load_b32 v32, v[100:101], off
	s_endpgm
