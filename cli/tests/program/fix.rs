//! What `fix` writes.

use crate::support::{Folder, load_and_use};

/// The instructions of the repair of some assembly.
fn fixed(mcpu: &str, lines: &[&str]) -> Vec<String> {
    let folder = Folder::with(&[("in.s", &(lines.join("\n") + "\n"))]);
    let run = folder.run(&format!("fix --mcpu {mcpu} in.s -o out.s"));
    assert_eq!(run.code, 0, "{}{}", run.out, run.err);
    folder.read("out.s").lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn a_wait_that_is_there_is_lowered_in_place_even_onto_the_input() {
    let folder = Folder::with(&[("in.s", &load_and_use(1).replace('\n', "\r\n"))]);
    assert_eq!(folder.run("fix in.s -o in.s").code, 0);
    assert_eq!(folder.read("in.s"), load_and_use(0).replace('\n', "\r\n"));
}

#[test]
fn code_without_waits_gets_the_weakest_ones() {
    let code = [
        "ds_read_b32 v1, v0",
        "ds_read_b32 v2, v0 offset:4",
        "s_load_dword s0, s[4:5], 0",
        "v_mov_b32 v3, v1",
        "v_add_u32 v3, s0, v2",
        "s_endpgm",
    ];
    let [a, b, c, d, e, f] = code;
    assert_eq!(fixed("gfx900", &code), [a, b, c, "s_waitcnt lgkmcnt(1)", d, "s_waitcnt lgkmcnt(0)", e, f]);
}

#[test]
fn a_new_wait_counts_as_a_wait_state_and_a_nop_that_is_there_grows() {
    let code = [
        "global_load_dword v1, v[4:5], off",
        "v_readfirstlane_b32 s8, v0",
        "buffer_store_dword v1, off, s[0:3], s8",
        "s_endpgm",
    ];
    assert_eq!(fixed("gfx900", &code)[2..4], ["s_waitcnt vmcnt(0)", "s_nop 3"]);
    assert_eq!(fixed("gfx900", &[code[1], "s_nop 0", code[2], code[3]]), [code[1], "s_nop 4", code[2], code[3]]);
}

#[test]
fn an_atomic_from_before_the_legalizer_gets_its_bits_waits_and_cache_operations() {
    let body = "    GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr2, 0, 0, implicit $exec :: (store (s32), addrspace 1)
    GLOBAL_STORE_DWORD $vgpr4_vgpr5, $vgpr2, 0, 0, implicit $exec :: (store syncscope(\"agent\") release (s32), addrspace 1)
    S_ENDPGM 0\n";
    let folder = Folder::with(&[("in.mir", &format!("---\nname: publish\nbody: |\n  bb.0:\n{body}...\n"))]);
    assert_eq!(folder.run("fix --mcpu gfx942 in.mir -o out.mir").code, 0);
    let text = folder.read("out.mir");
    let places = ["BUFFER_WBL2 16", "S_WAITCNT 3952", "$vgpr4_vgpr5, $vgpr2, 0, 16"]
        .map(|part| text.find(part).unwrap_or_else(|| panic!("{part} in {text}")));
    assert!(places.is_sorted(), "{text}");
}

#[test]
fn nothing_is_written_where_the_result_cannot_be_proved() {
    let folder = Folder::with(&[("in.s", &load_and_use(1).replace("s_endpgm", "v_frobnicate\n\ts_endpgm"))]);
    assert_eq!(folder.run("fix in.s -o out.s").code, 3);
    assert!(!folder.path("out.s").exists());
}

#[test]
fn a_repair_whose_registers_the_banks_would_change_is_refused() {
    let text = |banks: u8| {
        format!("s_set_vgpr_msb {banks}\nv_cmpx_eq_u32 v0, v1\nv_permlane16_b32 v2, v3, s0, s1\ns_endpgm\n")
    };
    let fix = |banks| Folder::with(&[("in.s", &text(banks))]).run("fix --mcpu gfx1250 in.s -o -");
    assert!(fix(0x41).out.contains("v_mov_b32"));
    assert!(fix(1).out.is_empty() && fix(1).err.contains("a mode makes that"));
}

#[test]
fn an_input_that_cannot_be_read_gets_its_json_object() {
    for command in ["fix", "opt", "reduce"] {
        let run = Folder::with(&[]).run(&format!("{command} absent.s -o out.s --format json"));
        assert_eq!((run.code, &run.json()["verdict"]), (2, &"unreadable".into()), "{command}");
    }
}
