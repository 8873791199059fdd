	.text
k:
	v_mov_b32 v0, -1
	v_mad_legacy_u16 v0, v1, v2, v3
	global_store_dword v[20:21], v0, off
	s_endpgm
