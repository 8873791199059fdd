	.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
	
	.text
	.globl k
	.p2align 8
	.type k,@function
k:
	s_call_b64 s[30:31], .Lh
	s_endpgm
.Lh:
	s_wait_idle
	s_mov_b32 s4, 1
	s_add_u32 s5, s4, 1
	s_wait_alu 0xfffe
	s_setpc_b64 s[30:31]
	.section .rodata
	.p2align 6
	.amdhsa_kernel k
	.amdhsa_next_free_vgpr 64
	.amdhsa_next_free_sgpr 48
	.amdhsa_wavefront_size32 1
	.end_amdhsa_kernel
