vmcnt\(0\).*lds_direct
