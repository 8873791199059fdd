s_load_dword.*lgkmcnt\(0\).*lgkmcnt\(0\).*vmcnt\(0\)
