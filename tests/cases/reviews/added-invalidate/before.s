s_store_dword s0, s[2:3], 0
s_dcache_wb
s_endpgm
