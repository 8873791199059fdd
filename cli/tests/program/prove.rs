//! `waitless prove`.

use crate::support::Folder;
use serde_json::Value;

#[test]
fn it_prints_one_object_for_each_theorem() {
    let run = Folder::with(&[]).run("prove --mcpu gfx1030 --format json 0/join /step");
    let theorems: Vec<Value> = run.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let found: Vec<_> =
        theorems.iter().map(|it| (it["name"].as_str().unwrap(), it["verdict"].as_str().unwrap())).collect();
    assert_eq!((run.code, found), (0, vec![("transfer/gfx1030/step", "safe"), ("transfer/gfx1030/join", "safe")]));
}

#[test]
fn a_fault_fails_and_leaves_a_program_that_check_rejects() {
    let folder = Folder::with(&[]);
    assert_eq!(folder.run("prove --mcpu gfx900 --fault diamond-short-path --emit-smt out wait-state-search").code, 1);
    assert!(folder.read("out/pass/gfx900/wait-state-search/000.smt2").contains("(check-sat)"));
    assert_eq!(folder.run("check --mcpu gfx900 out/pass/gfx900/wait-state-search/after.mir").code, 1);
}

#[test]
fn a_name_that_matches_nothing_is_wrong_usage() {
    for arguments in ["prove --mcpu gfx900 no-such-theorem", "prove --fault no-such-fault"] {
        let run = Folder::with(&[]).run(arguments);
        assert!(run.code == 2 && run.err.contains("no-such-"), "{}", run.err);
    }
}

#[test]
fn a_theorem_that_all_targets_share_is_counted_once() {
    let run = Folder::with(&[]).run("prove dependence-test");
    assert!(
        run.out.contains("pass/gfx1250/dependence-test: safe (under assumptions), the same as pass/gfx600/"),
        "{}",
        run.out
    );
    assert!(run.out.ends_with("1 proved, 0 refuted, 0 undecided\n"), "{}", run.out);
}
