//! `rules` and `--spec`.

use crate::support::Folder;

const RULE: &str = r#"format = 1

[[rule]]
name = "mul-then-add"
on = "gfx9"
about = "An addition reads a product too soon."
source = "this test"
producer = { is = "V_MUL_F32", regs = "vdst", needs = "2" }
consumer = { is = "V_ADD_F32", regs = "reads" }
"#;

const CODE: &str = "v_mul_f32 v0, v1, v2\ns_nop 0\nv_add_f32 v3, v0, v0\ns_endpgm\n";

#[test]
fn an_added_rule_is_listed_checked_and_repaired() {
    let folder = Folder::with(&[("mine.toml", RULE), ("in.s", CODE)]);
    assert_eq!(folder.run("check --mcpu gfx900 in.s").code, 0);
    assert_eq!(folder.run("check --mcpu gfx900 --spec mine.toml in.s").code, 1);
    assert_eq!(folder.run("fix --mcpu gfx900 --spec mine.toml in.s -o -").out, CODE.replace("s_nop 0", "s_nop 1"));
    let listed = |mcpu| folder.run(&format!("rules --mcpu {mcpu} --spec mine.toml")).out.contains("mul-then-add");
    assert_eq!((listed("gfx900"), listed("gfx1030")), (true, false));
}

#[test]
fn a_rule_of_the_same_name_replaces_the_built_in_one() {
    let code = "v_mov_b32 v0, 0\nv_mov_b32_dpp v1, v0 row_shl:1\ns_endpgm\n";
    let folder = Folder::with(&[("mine.toml", &RULE.replace("mul-then-add", "vgpr-then-dpp")), ("in.s", code)]);
    assert_eq!(folder.run("check --mcpu gfx900 in.s").code, 1);
    assert_eq!(folder.run("check --mcpu gfx900 --spec mine.toml in.s").code, 0);
}

#[test]
fn the_lint_names_the_line_and_the_cause() {
    let faults = [
        (RULE.replace("\"V_ADD_F32\"", "\"vallu\""), "mine.toml:9: unknown class `vallu`"),
        (RULE.replace("\"V_MUL_F32\"", "\"salu and valu\""), "mine.toml:4: rule `mul-then-add` is dead"),
        (RULE.replace("\"gfx9\"", "\"gfx9 and gfx10\""), "mine.toml:4: rule `mul-then-add` is dead"),
        (RULE.replace("format = 1", "format = 2"), "mine.toml:1: this is format 2"),
        (
            "format = 1\n[classes]\nlane_wize = \"0\"\n".into(),
            "mine.toml:3: nothing uses class `lane_wize`; to replace `lane_wise`",
        ),
        (
            "format = 1\n[values]\nV_NOT_B32 = \"~scr0\"\n".into(),
            "mine.toml:3: unknown operand, definition or class `scr0`",
        ),
        ("format = 1\n[values]\nV_NOT_B23 = \"~src0\"\n".into(), "mine.toml:3: unknown opcode `V_NOT_B23`"),
        ("format = 1\n[values]\nagain = \"again\"\n".into(), "`again` is defined in terms of itself"),
    ];
    for (text, message) in faults {
        let run = Folder::with(&[("mine.toml", &text)]).run("rules --spec mine.toml");
        assert!(run.code == 2 && run.err.contains(message), "{message}: {}", run.err);
    }
}

#[test]
fn a_warning_leaves_the_verdict_alone_unless_the_user_asks() {
    let folder = Folder::with(&[("in.s", "ds_read_b32 v1, v0\nds_read_b32 v1, v0 offset:4\ns_endpgm\n")]);
    let run = folder.run("check --mcpu gfx900 --format json in.s");
    assert_eq!((run.code, &run.json()["warnings"][0]["rule"]), (0, &"lds-overwrites-lds".into()));
    assert_eq!(folder.run("check --mcpu gfx900 --enable lds-overwrites-lds in.s").code, 1);
    assert_eq!(folder.run("check --mcpu gfx900 --warnings-as-errors in.s").code, 1);
}

#[test]
fn a_class_of_the_users_own_may_stay_unused() {
    let folder = Folder::with(&[("mine.toml", "format = 1\n[classes]\nmy_loads = \"vmem and loads\"\n")]);
    assert_eq!(folder.run("rules --mcpu gfx900 --spec mine.toml").code, 0);
}
