//! Assembly as compilers and people write it.

use crate::{complaint, has, outline, read};
use waitless_ir::{Entry, Exit, Field, Trait};

fn first(mcpu: &str, text: &str) -> Vec<String> {
    let module = read(mcpu, text).unwrap();
    assert_eq!(module.functions[0].unsupported, []);
    outline(&module.functions[0])
}

#[test]
fn each_operand_gets_its_role() {
    #[rustfmt::skip]
    let cases = [
        ("gfx900", "v_addc_co_u32 v0, vcc, v1, v2, vcc", "V_ADDC_U32_e32 v0 vcc <- v1 v2 vcc"),
        ("gfx900", "v_mac_f32 v0, -|v1|, s2", "V_MAC_F32_e64 v0 <- v1 s2 v0"),
        ("gfx900", "buffer_atomic_add v1, v2, s[4:7], 0 offen glc", "BUFFER_ATOMIC_ADD_OFFEN_RTN v1 <- v1 v2 s[4:7]"),
        ("gfx900", "buffer_atomic_add v1, v2, s[4:7], 0 offen", "BUFFER_ATOMIC_ADD_OFFEN <- v1 v2 s[4:7]"),
        ("gfx900", "buffer_load_dword v1, off, s[4:7], 0 lds", "BUFFER_LOAD_DWORD_LDS_OFFSET <- s[4:7] m0"),
        ("gfx803", "ds_write2_b32 v0, v1, v2 offset1:1", "DS_WRITE2_B32 <- v0 v1 v2 m0"),
        ("gfx90a", "V_ACCVGPR_READ_B32 v0, acc16", "V_ACCVGPR_READ_B32_e64 v0 <- a16"),
        ("gfx942", "v_pk_fmac_f16 v1, v2, v3", "V_PK_FMAC_F16_e32 v1 <- v2 v3 v1"),
        ("gfx900", "s_cmov_b32 s0, s1", "S_CMOV_B32 s0 <- s1 scc s0"),
        ("gfx900", "s_mov_b32 s0, src_vccz", "S_MOV_B32 s0 <- vccz vcc"),
        ("gfx1201", "image_bvh8_intersect_ray v[12:21], [v[0:1], v[10:11], v[3:5], v[6:8], v9], s[0:3]",
            "IMAGE_BVH8_INTERSECT_RAY_gfx12 v[12:21] v[3:5] v[6:8] <- v[0:1] v[3:5] v[6:8] s[0:3] v[10:11] v[3:5] v[6:8] v9"),
        ("gfx1030", "ds_gws_sema_p gds", "DS_GWS_SEMA_P <- m0"),
        ("gfx1100", "v_interp_p2_f32 v9, v2, v1, v5 wait_exp:7", "V_INTERP_P2_F32_inreg v9 <- v2 v1 v5 m0"),
        ("gfx1100", "v_mov_b16_e32 v0.h, v1.l", "V_MOV_B16_t16_e32 v0.h <- v1.l"),
        ("gfx1200", "v_dual_mov_b32 v0, v1 :: v_dual_dot2acc_f32_f16 v3, v4, v6", "V_MOV_B32_e32 v0 v3 <- v1 v4 v6 v3"),
    ];
    for (mcpu, text, expected) in cases {
        assert_eq!(first(mcpu, text), [expected], "{text}");
    }
}

#[test]
fn a_symbol_has_the_value_that_it_was_last_given() {
    let text = ".set at, 1\nv_mov_b32 v[at], 0\nat = at + 2\nv_mov_b32 v[at], 0";
    assert_eq!(first("gfx900", text), ["V_MOV_B32_e32 v1 <-", "V_MOV_B32_e32 v3 <-"]);
}

#[test]
fn banks_and_index_modes_change_the_registers_that_are_meant() {
    assert_eq!(first("gfx1250", "s_set_vgpr_msb 0x48\nv_add_f32 v1, v2, v3")[1], "V_ADD_F32_e32 v257 <- v2 v515");
    let indexed = first("gfx900", "s_set_gpr_idx_on s0, gpr_idx(SRC0)\nv_mov_b32 v0, v4");
    assert_eq!(indexed[1], "V_MOV_B32_e32 v0 <- v[4:1023]");
    let switched = first("gfx900", "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 27, 1), 1\nv_mov_b32 v0, v4");
    assert_eq!(switched[1], "V_MOV_B32_e32 v[0:1023] <- v[4:1023]");
}

#[test]
fn every_way_to_write_a_wait_gives_the_same_immediate() {
    for counts in ["vmcnt(1) lgkmcnt(0)", "vmcnt(1) & lgkmcnt(0)", "LGKMCNT(0), vmcnt(3 - 2)", "0x71", "113"] {
        let module = read("gfx900", format!("s_waitcnt {counts}")).unwrap();
        assert_eq!(module.functions[0].insts[0].imm(Field::Simm16), Some(0x71), "{counts}");
    }
}

#[test]
fn functions_are_what_control_reaches_from_their_labels() {
    let text = "helper:\n s_setpc_b64 s[30:31]\nmain:\n1: s_cbranch_scc0 1f\n s_branch 1b\n1: s_endpgm\n";
    let module = read("gfx900", text).unwrap();
    let [helper, main] = &module.functions[..] else { panic!("{:?}", module.functions) };
    assert_eq!((helper.entry, helper.blocks[0].exit), (Entry::Callable, Exit::Return));
    assert!(helper.insts[0].is(Trait::Returns));
    assert_eq!((main.name.as_str(), main.entry), ("main", Entry::AssumedKernel));
    assert_eq!(main.blocks.iter().map(|it| it.successors.to_vec()).collect::<Vec<_>>(), [vec![1, 2], vec![0], vec![]]);
}

#[test]
fn what_cannot_be_followed_is_named_with_its_line() {
    let nested = format!("s_nop {}0{}", "(".repeat(100_000), ")".repeat(100_000));
    let cases = [
        ("v_frobnicate v0", "2: unknown instruction `v_frobnicate`"),
        ("v_mov_b32 v0, v[1:4000000000]", "2: `v[1:4000000000]` names no register"),
        ("v_mov_b32 v0, v1+4", "2: `v1+4` is neither a register nor a constant"),
        ("ds_read_b32 v0, v1 offset:v2", "2: `offset:v2` gives a modifier a register"),
        ("s_waitcnt vmcnt(64)", "2: vmcnt takes a count from 0 to 63"),
        ("s_branch nowhere", "2: there is no label `nowhere`"),
        (".long 0xffffffff", "2: control reaches the data of `.long`"),
        ("/* open", "input:2: this comment never ends"),
        (".rept 100000\n.rept 100000\ns_nop 0\n.endr\n.endr", "input:2: this expands to more than"),
        (&nested, "2: the value of `(((("),
        (&nested.replace("s_nop", "v_mov_b32 v0,"), "2: the value of `(((("),
        ("v_mov_b32 v0, 99999999999999999999999", "2: the value of `9999"),
        ("s_sendmsg sendmsg(MSG_X v1, 0)", "2: `sendmsg(MSG_X v1, 0)` is neither"),
        ("s_nop 99999999999", "2: 99999999999 does not fit"),
        (&".if 1\n".repeat(1000), "input:258: macros, conditions and repetitions are nested more than 256 deep"),
    ];
    for (line, expected) in cases {
        let found = complaint("gfx900", &format!("s_nop 0\n{line}\ns_endpgm\n"));
        assert!(found.starts_with(expected), "{found}");
    }
    assert!(complaint("", "s_endpgm").contains("--mcpu"));
    assert!(complaint("gfx900", " \n").contains("empty"));
}

#[test]
fn code_that_every_function_runs_into_is_limited() {
    let text: String = (0..3000).map(|number| format!(".type f{number},@function\nf{number}: s_nop 0\n")).collect();
    assert!(complaint("gfx900", &text).contains("functions share more than"));
}

#[test]
fn macros_are_expanded_and_keep_the_line_of_their_use() {
    if has("llvm-mc") {
        let text = ".macro load to\n global_load_dword v\\to, v[0:1], off\n.endm\nk:\n load 2\n load 3\n s_endpgm\n";
        let module = read("gfx900", text).unwrap();
        assert_eq!(outline(&module.functions[0])[1], "GLOBAL_LOAD_DWORD v3 <- v[0:1]");
        assert_eq!(
            module.functions[0].insts.iter().map(|it| module.source.written_line(it.line)).collect::<Vec<_>>(),
            [5, 6, 7]
        );
        assert!(complaint("gfx900", ".macro again\n again\n.endm\n again\n").contains("nested"));
    }
}

#[test]
fn a_name_that_llvm_takes_but_never_prints_means_the_same() {
    for (mcpu, alias, printed, rest) in [
        ("gfx942", "v_accvgpr_write", "v_accvgpr_write_b32", "a0, v1"),
        ("gfx942", "v_mfma_f32_16x16x16bf16", "v_mfma_f32_16x16x16_bf16", "a[0:3], v[0:1], v[2:3], 0"),
        ("gfx1100", "v_cmp_lt_f32_dpp", "v_cmp_lt_f32", "vcc_lo, v0, v1 row_shl:1"),
        ("gfx1200", "s_add_u64", "s_add_nc_u64", "s[0:1], s[2:3], s[4:5]"),
    ] {
        let [this, that] = [alias, printed].map(|name| read(mcpu, format!("{name} {rest}")).unwrap());
        assert!(this.functions[0].insts[0].same_as(&that.functions[0].insts[0]), "{alias}");
    }
}

#[test]
fn the_opcode_decides_which_bit_of_op_sel_is_the_results() {
    let modifiers = |bits: &str| {
        let module = read("gfx942", format!("v_cvt_pk_fp8_f32 v0, v1, v2 op_sel:[{bits}]")).unwrap();
        module.functions[0].insts[0].imm(waitless_ir::Field::Src0Modifiers)
    };
    assert_eq!(["0,0,1", "0,0,1,0", "0,0,0,1"].map(modifiers), [Some(8), Some(8), None]);
}
