k:
	v_mov_b32_sdwa v0, v1 src0_sel:WORD_1
	s_nop 0
	v_mov_b32 v2, v0
	s_endpgm
