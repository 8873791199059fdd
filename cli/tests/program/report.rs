//! How `check` groups, orders and narrows what it finds.

use crate::support::{Folder, kernel};

const SGPR_TOO_SOON: &str = "v_readfirstlane_b32 s8, v0 | buffer_store_dword v1, off, s[0:3], s8 | s_waitcnt 0";
const TWO_BEHIND_ONE_WAIT: &str = "ds_read_b32 v4, v0 | ds_read_b32 v5, v0 | s_waitcnt lgkmcnt(2) \
                                   | v_mov_b32 v6, v4 | v_mov_b32 v7, v5";

fn faulty() -> Folder {
    let code = format!("{}{TWO_BEHIND_ONE_WAIT} | s_endpgm", format!("{SGPR_TOO_SOON} | ").repeat(40));
    Folder::with(&[("in.s", &kernel("gfx900:xnack-", &code))])
}

#[test]
fn each_cause_is_shown_once_the_gravest_first_and_a_table_closes() {
    let folder = faulty();
    let run = folder.expect(1, "check in.s");
    run.says(&[
        "violation[read-before-wait]",
        "1 more with this cause",
        "violation[valu-sgpr-then-vmem]",
        "39 more with this cause",
        "42 violations",
        "findings  causes",
        "2       1  violation  read-before-wait",
        "40       1  violation  valu-sgpr-then-vmem",
    ]);
    assert_eq!(run.out.matches("violation[").count(), 2);
    assert_eq!(folder.run("check in.s --all").out.matches("violation[").count(), 42);
    assert_eq!(folder.run("check in.s --format json").json()["findings"].as_array().unwrap().len(), 42);
    let short = folder.expect(1, "check in.s --format short").out;
    assert!(
        short.starts_with("in.s:126: violation[read-before-wait]") && short.matches("violation[").count() == 2,
        "{short}"
    );
}

#[test]
fn a_report_stays_short_however_many_causes_there_are() {
    let code = format!("{}s_endpgm", format!("{TWO_BEHIND_ONE_WAIT} | s_waitcnt 0 | ").repeat(500));
    let run = Folder::with(&[("in.s", &kernel("gfx900", &code))]).expect(1, "check in.s");
    assert!(run.says(&["not shown"]).out.lines().count() <= 150, "{}", run.out);
}

#[test]
fn what_needs_xnack_is_one_line() {
    let clause = "global_load_dword v1, v[2:3], off | global_load_dword v2, v[4:5], off | s_waitcnt 0 | ";
    let folder = Folder::with(&[("in.s", &kernel("gfx900", &(clause.repeat(3) + "s_endpgm")))]);
    let run = folder.expect(1, "check in.s");
    assert_eq!(run.says(&["this and 2 more", "--mattr=-xnack"]).out.matches("violation[").count(), 1);
    folder.expect(0, "check in.s --mattr=-xnack");
}

#[test]
fn a_disabled_rule_is_named_in_the_verdict() {
    let folder = faulty();
    let run = folder.expect(1, "check in.s --disable read-before-wait");
    assert!(!run.out.contains("violation[read-before-wait]"));
    folder
        .expect(0, "check in.s --disable read-before-wait --disable valu-sgpr-then-vmem")
        .says(&["safe", "read-before-wait"]);
    folder.expect(2, "check in.s --disable read-before-weight").says(&["unknown rule"]);
}

#[test]
fn a_spec_file_changes_one_key_of_a_rule() {
    let folder = Folder::with(&[("in.s", &kernel("gfx900:xnack-", &format!("{SGPR_TOO_SOON} | s_endpgm")))]);
    let check = |code, name: &str, key: &str| {
        folder.write("spec.toml", &format!("format = 1\n[[rule]]\nname = \"{name}\"\n{key}\n"));
        folder.expect(code, "check in.s --spec spec.toml")
    };
    check(0, "valu-sgpr-then-vmem", "level = \"warning\"").says(&["warning[valu-sgpr-then-vmem]"]);
    check(1, "valu-sgpr-then-vmem", "producer = { needs = \"7\" }").says(&["put 7 wait states"]);
    check(2, "valu-sgpr-then-nothing", "level = \"warning\"").says(&["spec.toml:3", "no rule"]);
}

#[test]
fn kernels_are_picked_by_name() {
    let function = |name: &str, code: &str| format!(".type {name},@function | {name}: | {code} | s_endpgm");
    let code = [function("gemm_64", "s_nop 0"), function("gemm_128", TWO_BEHIND_ONE_WAIT)].join(" | ");
    let folder = Folder::with(&[("in.s", &kernel("gfx900", &code).replace("kernel:", ""))]);
    folder.expect(0, "check in.s --kernel *_6?").says(&["1 function"]);
    folder.expect(1, "check in.s --kernel gemm*").says(&["2 functions"]);
    folder.expect(2, "check in.s --kernel conv*");
}

#[test]
fn a_baseline_survives_renumbered_registers_but_accepts_no_more_findings() {
    let folder = faulty();
    folder.write("known.json", &folder.run("check in.s --format json").out);
    folder.write("in.s", &folder.read("in.s").replace("v4", "v14").replace("s8", "s18"));
    folder.expect(0, "check in.s --baseline known.json");
    folder.write("in.s", &folder.read("in.s").replace("s_endpgm", "ds_read_b32 v9, v0\nv_mov_b32 v6, v9\ns_endpgm"));
    folder.expect(1, "check in.s --baseline known.json");
}
