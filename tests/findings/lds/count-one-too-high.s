; breaks: read-before-wait
; The table entry is fetched second of four, so two loads are younger than it, and the wait allows three.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx942:xnack-"
count_one_too_high:
	buffer_load_dwordx4 a[0:3], v2, s[4:7], 0 offen
	buffer_load_dword v16, v1, s[8:11], 0 offen
	buffer_load_dwordx4 a[4:7], v2, s[4:7], 0 offen offset:1024
	buffer_load_dwordx4 a[8:11], v2, s[4:7], 0 offen offset:2048
	s_waitcnt vmcnt(3)
	v_mul_u32_u24 v3, v16, v4
	s_endpgm
