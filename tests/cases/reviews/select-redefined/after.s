	.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
	.set DWORD, 4
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	v_add_u32_sdwa v1, v0, v2 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:BYTE_0 src1_sel:WORD_0
	global_store_dword v0, v1, s[2:3]
	s_endpgm
	
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 64
	.amdhsa_next_free_sgpr 48
	
	.end_amdhsa_kernel
