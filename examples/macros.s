; Adds four rows. The wait in `add_row` is one too high.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx942:xnack-"

.macro add_row sum, offset
	global_load_dword v2, v0, s[0:1] offset:\offset
	s_waitcnt vmcnt(1)
	v_add_f32 \sum, \sum, v2
.endm

add_rows:
	v_mov_b32 v1, 0
	.irp offset, 0, 256, 512, 768
	add_row v1, \offset
	.endr
	global_store_dword v0, v1, s[2:3]
	s_endpgm
