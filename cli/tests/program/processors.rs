//! Processors that a spec defines.

use crate::support::{Folder, kernel, root};

/// The example of the manual.
fn example() -> String {
    let manual = std::fs::read_to_string(root().join("docs/spec-format.md")).unwrap();
    let section = manual.split("## Adding a target").nth(1).unwrap();
    section.split("```toml").nth(1).unwrap().split("```").next().unwrap().to_owned()
}

fn status(processor: &str, code: &str) -> i32 {
    let folder =
        Folder::with(&[("mine.toml", &example()), ("in.s", &kernel(processor, &format!("{code} | s_endpgm")))]);
    folder.run("check --spec mine.toml in.s").code
}

#[test]
fn a_defined_processor_has_its_elders_rules_and_its_own() {
    let (unwaited, reciprocal) =
        ("global_load_b32 v0, v[2:3], off | v_mov_b32 v1, v0", "v_rcp_f32 v0, v1 | v_mov_b32 v2, v0");
    assert_eq!([status("gfx1203", unwaited), status("gfx1203", reciprocal), status("gfx1201", reciprocal)], [1, 1, 0]);
}

#[test]
fn a_defined_processor_has_the_instructions_that_it_is_given() {
    for code in ["v_tanh_f32 v0, v1", "v_erf_f32 v0, v1"] {
        assert_eq!([status("gfx1203", code), status("gfx1201", code)], [0, 3], "{code}");
    }
    assert_eq!(status("gfx1203", "v_erf_f32 v0, v1 | v_mov_b32 v2, v0"), 1);
    let sparse = "v_swmmac_f32_16x16x32_f16 v[12:19], v[0:3], v[4:11], v20";
    assert_eq!([status("gfx1203", sparse), status("gfx1201", sparse)], [3, 0]);
}

#[test]
fn a_new_instruction_is_not_taken_for_its_model() {
    let code = |name: &str| {
        kernel("gfx1203", &format!("{name} v0, v1 | s_nop 2 | global_store_b32 v[2:3], v0, off | s_endpgm"))
    };
    let folder =
        Folder::with(&[("mine.toml", &example()), ("new.s", &code("v_erf_f32")), ("old.s", &code("v_rcp_f32"))]);
    folder.expect(0, "validate --spec mine.toml new.s new.s");
    assert_ne!(folder.run("validate --spec mine.toml new.s old.s").code, 0);
    assert!(folder.run("opt --spec mine.toml new.s -o -").out.contains("v_erf_f32 v0, v1"));
}

#[test]
fn a_faulty_definition_is_refused_at_its_line() {
    let cases = [
        ("name = 'gfx1203'\nlike = 'gfx99'", "mine.toml:4", "unknown target"),
        ("name = 'gfx900'\nlike = 'gfx902'", "mine.toml:3", "built in"),
        ("name = 'gfx9x'\nlike = 'gfx900'\nfeatures = ['-vopd']", "mine.toml:5", "has no"),
        ("name = 'gfx9x'\nlike = 'gfx900'\nwithout = ['v_nothing']", "mine.toml:5", "no instruction"),
    ];
    for (keys, place, cause) in cases {
        let folder = Folder::with(&[("mine.toml", &format!("format = 1\n[[processor]]\n{keys}\n"))]);
        folder.expect(2, "rules --spec mine.toml").says(&[place, cause]);
    }
}

#[test]
fn the_processors_after_llvm_22_are_decided_as_far_as_they_are_known() {
    let trans = "v_sqrt_f32 v3, v2 | v_add_f32 v4, 1.0, v3";
    assert_eq!(["gfx1250", "gfx12-5-generic", "gfx1310", "gfx1171"].map(|it| status(it, trans)), [1, 1, 0, 0]);
    let folder = Folder::with(&[("in.s", &kernel("gfx1310", &format!("{trans} | s_endpgm")))]);
    folder.expect(1, "check --enable trans-coexecution-gfx13 in.s");
    assert_eq!([status("gfx1170", "v_minimum_f32 v0, v1, v2"), status("gfx1150", "v_minimum_f32 v0, v1, v2")], [0, 3]);
    assert_eq!([status("gfx1310", "global_inv | s_wait_loadcnt 0"), status("gfx1310", "s_wait_xcnt 0")], [3, 3]);
}

#[test]
fn an_unknown_processor_still_gives_json() {
    let folder = Folder::with(&[("in.s", &kernel("gfx9999", "s_endpgm"))]);
    for arguments in ["check --format json in.s", "check --format json --mcpu gfx9999 in.s"] {
        assert_eq!(folder.expect(2, arguments).json()["verdict"], "unreadable");
    }
}

#[test]
fn an_async_mark_is_no_wait_and_must_stay() {
    let mir = |count: u8, wait: &str| {
        let copy = "GLOBAL_LOAD_LDS_DWORD_SADDR $sgpr0_sgpr1, $vgpr0, 0, 0, 1, implicit $m0, implicit $exec";
        let read = "$vgpr1 = DS_READ_B32_gfx9 $vgpr1, 0, 0, implicit $exec";
        let body = [copy, "ASYNCMARK", &format!("WAIT_ASYNCMARK {count}"), wait, read, "S_ENDPGM 0"].join("\n    ");
        format!("---\nname: f\nmachineFunctionInfo:\n  isEntryFunction: true\nbody: |\n  bb.0:\n    {body}\n...\n")
    };
    let waited = "S_WAITCNT .Vmcnt_0";
    let folder = Folder::with(&[("a.mir", &mir(0, waited)), ("b.mir", &mir(1, waited)), ("bare.mir", &mir(0, ""))]);
    folder.expect(0, "check --mcpu gfx942 a.mir");
    assert_ne!(folder.run("check --mcpu gfx942 bare.mir").code, 0);
    assert_ne!(folder.run("validate --mcpu gfx942 a.mir b.mir").code, 0);
    assert!(folder.run("opt --mcpu gfx942 a.mir -o -").out.contains("ASYNCMARK\n    WAIT_ASYNCMARK 0\n"));
}
