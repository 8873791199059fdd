//! MIR of the present and of older releases.

use crate::{complaint, machine_function, outline, read};
use waitless_ir::{Field, Function, Ordering, Scope};

fn function(mcpu: &str, body: &str) -> Function {
    let function = read(mcpu, machine_function(&format!("bb.0:\n{body}"))).unwrap().functions.remove(0);
    assert_eq!(function.unsupported, []);
    function
}

#[test]
fn older_releases_read_as_the_present_one() {
    let now = "$vgpr0 = BUFFER_LOAD_DWORD_OFFEN $vgpr1, $sgpr0_sgpr1_sgpr2_sgpr3, 0, 4, 3, 0, implicit $exec
        $vgpr2 = V_ADD_CO_U32_e32 1, $vgpr0, implicit-def $vcc, implicit $exec
        $vgpr3 = V_BFE_U32_e64 $vgpr2, 1, 2, implicit $exec";
    let then =
        "%vgpr0 = BUFFER_LOAD_DWORD_OFFEN killed %vgpr1, %sgpr0_sgpr1_sgpr2_sgpr3, 0, 4, 1, 1, 0, 0, implicit %exec
        %vgpr2 = V_ADD_I32_e32 1, %vgpr0, implicit-def dead %vcc, implicit %exec
        %vgpr3 = V_BFE_U32 %vgpr2, 1, 2, implicit %exec";
    let (now, then) = (function("gfx803", now), function("gfx803", then));
    assert_eq!(outline(&now), outline(&then));
    assert_eq!(then.insts[0].imm(Field::Cpol), Some(3));
}

#[test]
fn a_dual_opcode_needs_no_generation_in_its_name() {
    let dual = |end: &str| {
        let line = format!("$vgpr0, $vgpr1 = V_DUAL_MOV_B32_e32_X_MOV_B32_e32{end} $vgpr2, $vgpr3, implicit $exec");
        outline(&function("gfx1100", &line))
    };
    assert_eq!(dual(""), dual("_gfx11"));
}

#[test]
fn a_wait_may_be_the_complement_of_a_mask() {
    assert_eq!(outline(&function("gfx950", "S_WAITCNT -49168\nS_WAITCNT 4294918128")), ["S_WAITCNT <-"; 2]);
}

#[test]
fn symbolic_waits_and_wrapped_offsets_have_their_values() {
    let read =
        function("gfx900", "S_WAITCNT .Vmcnt_1_Lgkmcnt_0\n$vgpr0 = DS_READ_B32_gfx9 $vgpr1, -32768, 0, implicit $exec");
    assert_eq!((read.insts[0].imm(Field::Simm16), read.insts[1].imm(Field::Offset)), (Some(0x71), Some(32768)));
}

#[test]
fn an_edge_passes_only_the_branches_that_run_on_it() {
    let read = function("gfx900", "S_CBRANCH_SCC0 %bb.2, implicit $scc\nS_BRANCH %bb.1\nbb.1:\nbb.2:\nS_ENDPGM 0");
    let edges: Vec<_> = read.blocks.iter().map(|it| (it.insts.len(), it.successors.to_vec())).collect();
    assert_eq!(edges, [(1, vec![1, 3]), (1, vec![2]), (0, vec![3]), (1, vec![])]);
}

#[test]
fn inline_assembly_gets_its_operands() {
    let line = r#"INLINEASM &"ds_read_b32 $0, $1\0A\09s_waitcnt lgkmcnt(0)", 1, 10, def $vgpr3, 9, $vgpr4"#;
    assert_eq!(outline(&function("gfx900", line)), ["DS_READ_B32_gfx9 v3 <- v4", "S_WAITCNT <-"]);
}

#[test]
fn memory_operands_give_space_ordering_and_scope() {
    let line = r#"$vgpr0 = FLAT_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec, implicit $flat_scr :: (load syncscope("agent-one-as") acquire (s32), addrspace 1)"#;
    let memory = function("gfx900", line).insts.remove(0).memory.unwrap();
    assert_eq!(
        (memory.spaces, memory.ordering, memory.scope, memory.one_space),
        (2, Ordering::Acquire, Scope::Agent, true)
    );
}

#[test]
fn what_cannot_be_followed_is_named_with_its_line() {
    let cases = [
        ("V_FROBNICATE", "6: unknown opcode"),
        ("$vgpr0 =", "6: unknown opcode"),
        ("$vgpr0 = V_MOV_B32_e32 vgpr1", "6: `vgpr1` is neither"),
        ("$vgpr0 = V_MOV_B32_e32 $vgpr1 $vgpr2", "6: `$vgpr1 $vgpr2` is neither"),
        ("$vgpr0 = V_MOV_B32_e32 kiled $vgpr1", "6: `kiled $vgpr1` is neither"),
        ("$vgpr0 = V_MOV_B32_e32 $vgpr9999", "6: unknown register"),
        ("S_BRANCH %bb.7", "input:6: there is no bb.7"),
        ("successors: %bb.7\nS_ENDPGM 0", "input:5: there is no bb.7"),
        ("S_NOP 99999999999", "6: 99999999999 does not fit"),
        ("BUNDLE {\nS_NOP 0", "input:6: this bundle never ends"),
        ("BUNDLE {\nBUNDLE {", "input:7: a bundle cannot hold another"),
        ("successors: 7", "input:6: this is no list of blocks"),
    ];
    for (line, expected) in cases {
        let found = complaint("gfx900", &machine_function(&format!("bb.0:\n{line}")));
        assert!(found.starts_with(expected), "{line}: {found}");
    }
}

#[test]
fn a_far_scalar_offset_needs_the_opcode_that_has_room_for_it() {
    let load = |name: &str| format!("$sgpr2 = {name} $sgpr0_sgpr1, 300, 0");
    assert_eq!(function("gfx700", &load("S_LOAD_DWORD_IMM_ci")).insts[0].imm(Field::Offset), Some(300));
    let short = machine_function(&format!("bb.0:\n{}", load("S_LOAD_DWORD_IMM")));
    assert!(complaint("gfx700", &short).contains("the offset does not fit"));
}

#[test]
fn code_outside_a_body_is_refused_and_not_skipped() {
    let (first, code) = (machine_function("bb.0:\nS_ENDPGM 0"), "  bb.0:\n    S_NOP 0\n");
    for text in [
        format!("{first}---\nname: g\n\"body\": |\n{code}"),
        format!("{first}---\nname: g\nBody: |\n{code}"),
        format!("{first}---\nname: g\nbody: \"bb.0:\\n S_NOP 0\"\n"),
        format!("{first}--- {{ name: g, body: \"bb.0:\" }}\n"),
        format!("{first}    S_NOP 0\n"),
        first.replace("...\n", &format!("name: g\nbody: |\n{code}")),
        first.replace("...\n", "liveins: $vgpr0\n    S_NOP 0\n"),
    ] {
        assert!(complaint("gfx900", &text).contains("`body: |`"), "{text}");
    }
    assert_eq!(complaint("gfx900", &format!("From the build of May\n{first}---\nname: declared\n...\n")), "");
}

#[test]
fn a_function_that_another_names_is_no_kernel() {
    let caller = machine_function("bb.0:\n$sgpr4 = S_MOV_B32 target-flags(amdgpu-abs32-lo) @die\nS_ENDPGM 0");
    let callee = machine_function("bb.0:\nS_ENDPGM 0").replace("name: f", "name: die");
    let entries: Vec<_> = read("gfx900", caller + &callee).unwrap().functions.iter().map(|it| it.entry).collect();
    assert_eq!(entries, [waitless_ir::Entry::AssumedKernel, waitless_ir::Entry::Callable]);
}

#[test]
fn once_banks_are_selected_each_vgpr_has_to_lie_in_its_own() {
    let store = |data: &str| {
        let store = format!("DS_WRITE2_B32_gfx9 $vgpr0, $vgpr300, {data}, 0, 16, 0, implicit $exec");
        complaint("gfx1250", &machine_function(&format!("bb.0:\nS_SET_VGPR_MSB 4, implicit-def $mode\n{store}")))
    };
    assert!(store("$vgpr54").is_empty() && store("$vgpr310").contains("outside the bank"));
}

#[test]
fn a_far_branch_leads_to_its_blocks_only_successor() {
    let body = "bb.0:\nsuccessors: %bb.2\nS_ADD_PC_I64 <mcsymbol >\nbb.1:\nS_ENDPGM 0\nbb.2:\nS_ENDPGM 0";
    let function = read("gfx1250", machine_function(body)).unwrap().functions.remove(0);
    assert_eq!((&function.unsupported[..], &function.blocks[0].successors[..]), (&[][..], &[2][..]));
}
