//! Edits, written back into the text that they were made to.

use crate::{SPEC, has, machine_function, read, run};
use std::sync::Arc;
use waitless_ir::{Field, Format, Inst, Opcode, Operand, Reg, Result, Rules, TargetHint, Value, Virtual};

fn rules(mcpu: &str) -> Arc<Rules> {
    SPEC.rules(&TargetHint::new(Some(mcpu), None).unwrap().target().unwrap()).unwrap()
}

/// The text after a change to the blocks of its first function. The change can make instructions from assembly.
fn edited(mcpu: &str, text: &str, change: impl Fn(&mut [Vec<Inst>], &dyn Fn(&str) -> Inst)) -> Result<String> {
    let module = read(mcpu, text).unwrap();
    let (mut functions, first) = (module.functions.clone(), &module.functions[0]);
    let mut blocks: Vec<_> = first.blocks.iter().map(|block| first.insts[block.insts.clone()].to_vec()).collect();
    change(&mut blocks, &|text| Inst::parse(text, &rules(mcpu)).unwrap());
    functions[0] = first.with_blocks(blocks);
    module.print(&functions, &SPEC).map(|bytes| String::from_utf8(bytes).unwrap())
}

/// Compares the edited body with the expected one, and has LLVM verify it.
fn assert_mir(mcpu: &str, body: &str, change: impl Fn(&mut [Vec<Inst>], &dyn Fn(&str) -> Inst), expected: &str) {
    let output = edited(mcpu, &machine_function(body), change).unwrap();
    assert_eq!(output, machine_function(expected));
    if has("llc") {
        run("llc", &format!("-x mir -mtriple=amdgcn -mcpu={mcpu} -run-pass=none -verify-machineinstrs -o -"), output)
            .unwrap();
    }
}

#[test]
fn an_untouched_file_comes_back_byte_for_byte() {
    let text = b"\xef\xbb\xbf; caf\xe9\r\nk:\ts_nop   0 /* a\n */\r\n\n  s_endpgm";
    let module = read("gfx900", text).unwrap();
    assert_eq!(module.print(&module.functions, &SPEC).unwrap(), text);
}

#[test]
fn labels_comments_and_line_endings_stay() {
    let text = "a:  s_nop 1\r\n  s_nop 2 ; two\r\n  s_cbranch_scc0 a\r\nb: s_nop 3 /* three\r\n */\r\n  s_nop 4";
    let output = edited("gfx900", text, |blocks, parse| {
        blocks[0].insert(0, parse("v_nop"));
        blocks[0][2].set_imm(Field::Simm16, 5);
        blocks[1].remove(0);
        blocks[1].push(parse("s_endpgm"));
    });
    let expected = "a:\r\n\tv_nop\r\n\ts_nop 1\r\n  s_nop 5 ; two\r\n  s_cbranch_scc0 a\r\nb:\r\n\t/* three\r\n */\r\n  s_nop 4\r\n  s_endpgm";
    assert_eq!(output.unwrap(), expected);
}

#[test]
fn moved_instructions_carry_their_line_and_cross_no_barrier() {
    let text = "s_nop 1 ; one\ns_nop 2\n; sched_barrier\ns_nop 3\ns_nop  4\n";
    let output = edited("gfx900", text, |blocks, _| blocks[0].chunks_mut(2).for_each(<[Inst]>::reverse));
    assert_eq!(output.unwrap(), "s_nop 2\ns_nop 1 ; one\n; sched_barrier\ns_nop  4\ns_nop 3\n");
}

#[test]
fn a_changed_operand_leaves_the_other_words_alone() {
    #[rustfmt::skip]
    let cases = [
        ("gfx900", "s_waitcnt vmcnt(0)", Field::Simm16, 0x71, "s_waitcnt vmcnt(1) lgkmcnt(0)"),
        ("gfx900", "buffer_load_dword off, s[0:3], 0 offset:2*2 lds", Field::Cpol, 1, "buffer_load_dword off, s[0:3], 0 offset:2*2 glc lds"),
        ("gfx942", "global_load_dword v0, v[2:3], off nt", Field::Cpol, 19, "global_load_dword v0, v[2:3], off sc0 nt sc1"),
        ("gfx942", "global_load_dword v0, v[2:3], off nt", Field::Offset, -8, "global_load_dword v0, v[2:3], off offset:-8 nt"),
        ("gfx942", "s_load_dword s0, s[2:3], 0x0", Field::Offset, 8, "s_load_dword s0, s[2:3], 8"),
        ("gfx1100", "lds_param_load v1, attr2.y wait_vdst:15", Field::Waitvdst, 0, "lds_param_load v1, attr2.y wait_vdst:0"),
        ("gfx1200", "global_store_b32 v0, v1, s[0:1] th:TH_STORE_NT", Field::Cpol, 17, "global_store_b32 v0, v1, s[0:1] th:TH_STORE_NT scope:SCOPE_DEV"),
    ];
    for (mcpu, text, field, value, expected) in cases {
        assert_eq!(edited(mcpu, text, |blocks, _| blocks[0][0].set_imm(field, value)).unwrap(), expected);
        if has("llvm-mc") {
            run("llvm-mc", &format!("-triple=amdgcn -mcpu={mcpu}"), expected).unwrap();
        }
    }
}

#[test]
fn a_clause_ends_where_a_wait_comes_in() {
    let loads = ["s_load_dword s4, s[0:1], 0\n", "s_load_dword s5, s[0:1], 8\n", "s_load_dword s6, s[0:1], 16\n"];
    let with_wait = |at| {
        edited("gfx1030", &format!("s_clause 2\n{}", loads.concat()), |it, parse| {
            it[0].insert(at, parse("s_waitcnt lgkmcnt(0)"))
        })
    };
    assert_eq!(
        with_wait(3).unwrap(),
        format!("s_clause 1\n{}{}s_waitcnt lgkmcnt(0)\n{}", loads[0], loads[1], loads[2])
    );
    assert_eq!(with_wait(2).unwrap(), format!("{}s_waitcnt lgkmcnt(0)\n{}{}", loads[0], loads[1], loads[2]));
}

#[test]
fn offsets_from_the_program_counter_follow_an_insertion() {
    let insert = |text| edited("gfx900", text, |blocks, parse| blocks[0].insert(2, parse("s_nop 0")));
    let output = insert("s_getpc_b64 s[0:1]\ns_add_u32 s0, s0, x@rel32@lo+4\ns_addc_u32 s1, s1, x@rel32@hi+12\n");
    assert_eq!(
        output.unwrap(),
        "s_getpc_b64 s[0:1]\ns_add_u32 s0, s0, x@rel32@lo+4\ns_nop 0\ns_addc_u32 s1, s1, x@rel32@hi+16\n"
    );
    assert_eq!(insert("s_getpc_b64 s[0:1]\ns_add_u32 s0, s0, 200\ns_endpgm\n").unwrap_err().line(), Some(2));
}

#[test]
fn shared_instructions_cannot_be_edited_for_one_function_alone() {
    let text = ".type a,@function\n.type b,@function\na: s_nop 0\nb: s_nop 1\ns_endpgm\n";
    assert_eq!(edited("gfx900", text, |blocks, _| drop(blocks[0].remove(1))).unwrap_err().line(), Some(4));
    assert!(edited("gfx900", text, |blocks, _| drop(blocks[0].remove(0))).is_ok());
}

#[test]
fn mir_keeps_flags_and_memory_operands_and_fills_empty_blocks() {
    let load = |cpol| {
        format!(
            "  renamable $vgpr0 = GLOBAL_LOAD_DWORD killed $vgpr2_vgpr3, 0, {cpol}, implicit $exec, implicit-def $vgpr0_vgpr1 :: (load (s32), addrspace 1)"
        )
    };
    let body = |cpol, more| {
        format!("bb.0:\n  liveins: $vgpr2_vgpr3\n{}\nbb.1:\n  successors: %bb.2\n{more}bb.2:\n  S_ENDPGM 0", load(cpol))
    };
    let change = |blocks: &mut [Vec<Inst>], parse: &dyn Fn(&str) -> Inst| {
        blocks[0][0].set_imm(Field::Cpol, 1);
        blocks[1].extend([parse("s_waitcnt_vscnt null, 0"), parse("v_mov_b32 v7, v7")]);
    };
    let added = "  S_WAITCNT_VSCNT undef $sgpr_null, 0\n  $vgpr7 = V_MOV_B32_e32 undef $vgpr7, implicit $exec\n";
    assert_mir("gfx1030", &body(0, ""), change, &body(1, added));
}

#[test]
fn a_bundle_takes_waits_in_and_is_opened_for_motion() {
    let (first, second) = ("$sgpr2 = S_MOV_B32 $sgpr0", "$sgpr3 = S_MOV_B32 killed $sgpr0");
    let head = "BUNDLE implicit-def $sgpr2, implicit-def $sgpr3, implicit killed $sgpr0 {";
    let block = |lines: String| format!("bb.0:\n  liveins: $sgpr0\n{lines}");
    let body = block(format!("  {head}\n    {first}\n    {second}\n  }}"));
    let pad = |blocks: &mut [Vec<Inst>], parse: &dyn Fn(&str) -> Inst| {
        [2, 1, 0].into_iter().for_each(|at| blocks[0].insert(at, parse("s_nop 0")))
    };
    assert_mir(
        "gfx900",
        &body,
        pad,
        &block(format!("  S_NOP 0\n  {head}\n    {first}\n    S_NOP 0\n    {second}\n  }}\n  S_NOP 0")),
    );
    assert_mir(
        "gfx900",
        &body,
        |blocks, _| blocks[0].reverse(),
        &block(format!("  $sgpr3 = S_MOV_B32 $sgpr0\n  {first}")),
    );
}

#[test]
fn inline_assembly_of_mir_is_rewritten_in_place() {
    let body = |wait| {
        format!(r#"bb.0:{}  INLINEASM &"ds_read_b32 $0, v1\0A{wait}\09v_mov_b32 v2, $0", 1, 10, def $vgpr0"#, '\n')
    };
    let wait =
        |blocks: &mut [Vec<Inst>], parse: &dyn Fn(&str) -> Inst| blocks[0].insert(1, parse("s_waitcnt lgkmcnt(0)"));
    assert_mir("gfx900", &body(""), wait, &body(r"\09s_waitcnt lgkmcnt(0)\0A"));
}

#[test]
fn a_new_virtual_register_gets_its_class() {
    let body = |lines| format!("bb.0:\n  %at:vgpr_32 = IMPLICIT_DEF\n{lines}");
    let merge = |blocks: &mut [Vec<Inst>], _: &dyn Fn(&str) -> Inst| {
        let part = |first, units| Value::Virtual(Virtual { id: 9, first, units, vector: true });
        let (mut wide, mut copy) = (blocks[0][1].clone(), Inst::new(Opcode::known("COPY"), 0));
        copy.operands
            .extend([Operand { field: Field::Other, ..wide.operands[0] }, Operand::new(Field::Other, part(2, 2))]);
        (wide.opcode, wide.origin, wide.operands[0].value) = (Opcode::known("DS_READ2_B32_gfx9"), None, part(0, 4));
        wide.set_imm(Field::Offset1, 1);
        blocks[0].splice(1.., [wide, copy]);
    };
    let old = "  %1:vgpr_32 = DS_READ_B32_gfx9 %at, 4, 0, implicit $exec :: (load (s32), addrspace 3)";
    let new = "  %9:vreg_64_align2 = DS_READ2_B32_gfx9 %at, 0, 1, 0, implicit $exec :: (load unknown-size, align 4, addrspace 3)\n  %1:vgpr_32 = COPY %9.sub1";
    assert_mir("gfx90a", &body(old), merge, &body(new));
}

#[test]
fn a_changed_register_reaches_both_languages() {
    let rename = |blocks: &mut [Vec<Inst>], _: &dyn Fn(&str) -> Inst| {
        blocks[0][0].operands[1].value = Value::Reg(Reg::VGPRS.slice(5, 1).unwrap())
    };
    assert_eq!(edited("gfx900", "v_add_f32\tv0, v1, -v2 mul:2", rename).unwrap(), "v_add_f32\tv0, v5, -v2 mul:2");
    let body = |reg| format!("bb.0:\n  $vgpr0 = V_MOV_B32_e32 undef $vgpr{reg}, implicit $exec");
    assert_mir("gfx900", &body(1), rename, &body(5));
}

#[test]
fn nothing_may_stand_between_the_terminators_of_mir() {
    let text =
        machine_function("bb.0:\nS_NOP 0\nS_CBRANCH_SCC0 %bb.1, implicit $scc\nS_BRANCH %bb.1\nbb.1:\nS_ENDPGM 0");
    let function = read("gfx900", text).unwrap().functions.remove(0);
    assert_eq!([0, 1, 2, 3].map(|index| function.insertion_point(Format::Mir, index)), [0, 1, 1, 3]);
}

#[test]
fn counts_take_the_fewest_waits() {
    let waits = |mcpu, counts: &[(&str, u8)]| {
        let rules = rules(mcpu);
        let counts: Vec<_> = counts.iter().map(|it| (rules.counter_named(it.0).unwrap(), it.1)).collect();
        itertools::join(rules.wait_insts(&counts).iter().map(|inst| inst.to_asm(&rules).unwrap()), "; ")
    };
    assert_eq!(waits("gfx900", &[("vmcnt", 20), ("vmcnt", 17), ("lgkmcnt", 15)]), "s_waitcnt vmcnt(17)");
    assert_eq!(
        waits("gfx1030", &[("vscnt", 0), ("vmcnt", 1), ("lgkmcnt", 2)]),
        "s_waitcnt vmcnt(1) lgkmcnt(2); s_waitcnt_vscnt null, 0"
    );
    assert_eq!(waits("gfx1200", &[("storecnt", 1), ("dscnt", 2)]), "s_wait_storecnt_dscnt 0x102");
    assert_eq!(waits("gfx1200", &[("dscnt", 2), ("va_vdst", 0)]), "s_wait_dscnt 2; s_wait_alu depctr_va_vdst(0)");
}

#[test]
fn a_changed_operand_keeps_what_follows_a_comment() {
    let output = edited("gfx900", "ds_read_b32 v1, v2 /*v258*/ offset:32 ; why\n", |blocks, parse| {
        blocks[0][0].operands = parse("ds_read_b32 v1, v3 offset:32").operands;
    });
    assert_eq!(output.unwrap(), "ds_read_b32 v1, v3 offset:32 ; why\n");
}
