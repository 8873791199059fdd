//! No command deletes or overwrites a file that it has not written, and no two hunts share a directory.

use crate::support::{Folder, has, load_and_use};
use std::collections::BTreeMap;
use std::path::PathBuf;

const MINE: &str = "Mine.\n";
const TESTS: &str = "gen-tests -o suite --mcpu gfx900 --rule";
const FIRST_TEST: &str = "suite/safety/m0-then-index/gfx900.mir";
const HUNT: &str = "hunt --llc llc-22 --mcpu gfx900 -o found";

/// The files under a directory, with or without those that waitless keeps for itself.
fn files(folder: &Folder, name: &str, with_private: bool) -> BTreeMap<PathBuf, Vec<u8>> {
    let root = folder.path(name);
    let entries =
        walkdir::WalkDir::new(&root).into_iter().filter_entry(|it| with_private || it.file_name() != ".waitless");
    let paths = entries.map(|it| it.unwrap().into_path()).filter(|it| it.is_file());
    paths.map(|it| (it.strip_prefix(&root).unwrap().to_owned(), std::fs::read(&it).unwrap())).collect()
}

/// Makes a directory what a release without a ledger has left.
fn forget(folder: &Folder, name: &str) {
    std::fs::remove_dir_all(folder.path(name).join(".waitless")).unwrap();
}

fn assert_refused(folder: &Folder, command: &str, cause: &str) {
    let (before, run) = (files(folder, "", false), folder.run(command));
    assert!(run.code == 2 && run.err.contains(cause), "{command}: {}", run.err);
    assert!(before == files(folder, "", false), "{command}");
}

#[test]
fn a_suite_is_replaced_but_for_the_users_files() {
    for has_ledger in [true, false] {
        let folder = Folder::with(&[]);
        assert_eq!(folder.run(&format!("{TESTS} m0-then-index,merges")).code, 0);
        let (copy, edited) = (folder.read(FIRST_TEST), folder.read(FIRST_TEST) + MINE);
        let own = ["notes", "safety/notes", "safety/m0-then-index/copy.mir", "checker/mine/k.s", ".unfinished/k"];
        own.iter().for_each(|name| folder.write(&format!("suite/{name}"), &copy));
        folder.write(FIRST_TEST, &edited);
        if !has_ledger {
            forget(&folder, "suite");
        }
        assert_eq!(folder.run(&format!("{TESTS} read-before-wait")).code, 0);
        assert_eq!(folder.run("gen-tests -o fresh --mcpu gfx900 --rule read-before-wait").code, 0);
        let mut expected = files(&folder, "fresh", false);
        expected.extend(own.map(|name| (name.into(), copy.clone().into())));
        expected.extend(has_ledger.then(|| ("safety/m0-then-index/gfx900.mir".into(), edited.clone().into())));
        assert!(files(&folder, "suite", false) == expected && !folder.path("suite/safety/merges").exists());
        assert!(files(&folder, "suite", true).values().any(|bytes| bytes == edited.as_bytes()));
    }
}

#[test]
fn a_suite_is_not_written_over_a_file_of_the_users() {
    let (folder, command) = (Folder::with(&[]), format!("{TESTS} m0-then-index"));
    assert_eq!(folder.run(&command).code, 0);
    folder.write(FIRST_TEST, &(folder.read(FIRST_TEST) + MINE));
    assert_refused(&folder, &command, FIRST_TEST);
    let lookalike = Folder::with(&[("suite/cases.json", "{}"), ("suite/lit.cfg.py", MINE), (FIRST_TEST, MINE)]);
    assert_refused(&lookalike, &command, "suite/cases.json");
}

#[test]
fn a_page_a_reduced_test_and_results_replace_only_their_like() {
    for (command, name) in [
        ("check in/k.s --html out/page", "out/page"),
        ("cost in/k.s --html out/page", "out/page"),
        ("reduce in/k.s -o out/small.s", "out/small.s"),
        ("experiment survey --input in -o out", "out/survey.json"),
        ("experiment survey --input in -o out", "out/survey.csv"),
        ("experiment survey --input in -o out --shard 1/1", "out/survey.1-of-1.shard"),
        ("prove --mcpu gfx1030 --emit-smt out /join", "out/transfer/gfx1030/join/000.smt2"),
    ] {
        let folder = Folder::with(&[("in/k.s", &load_and_use(1)), ("out/notes", MINE)]);
        for label in ["sum", "other", "third"] {
            folder.write("in/k.s", &load_and_use(1).replace("sum", label));
            assert_ne!(folder.run(command).code, 2, "{command}");
            if label == "other" && folder.path("out/.waitless").exists() {
                forget(&folder, "out");
            }
        }
        folder.write(name, MINE);
        assert_refused(&folder, command, name);
    }
    assert_refused(&Folder::with(&[("k.s", &load_and_use(1))]), "reduce k.s -o ./k.s", "would overwrite");
}

#[test]
fn an_audit_keeps_its_files_apart_from_the_users_and_from_each_other() {
    if !has("llc-22") {
        return;
    }
    let kernel = |name: &str| format!("define amdgpu_kernel void @{name}() {{\n  ret void\n}}\n");
    let folder = Folder::with(&[("a/k.ll", &kernel("first")), ("b/k.ll", &kernel("second")), ("a/k.s", MINE)]);
    let audit = "audit --llc llc-22 --mcpu gfx900";
    assert_refused(&folder, &format!("{audit} a/k.ll --keep a"), "a/k.s");
    assert_eq!(folder.run(&format!("{audit} a/k.ll b/k.ll --keep kept")).code, 0);
    assert!(folder.read("kept/k.s").contains("first:") && folder.read("kept/k.input-2.s").contains("second:"));
    forget(&folder, "kept");
    assert_eq!(folder.run(&format!("{audit} b/k.ll --keep kept")).code, 0);
    assert!(folder.read("kept/k.s").contains("second:"));
}

#[test]
fn a_directory_takes_only_the_hunt_that_it_is_of() {
    if !has("llc-22") {
        return;
    }
    let folder = Folder::with(&[("own.toml", "format = 1\n"), ("taken/hunt.json", MINE)]);
    folder.script("llc", "exec llc-22 \"$@\"");
    assert_ne!(folder.run(&format!("{HUNT} --rounds 1")).code, 2);
    for more in ["--seed 1", "--needless", "--mattr=-xnack", "--spec own.toml", "--warnings-as-errors"] {
        assert_refused(&folder, &format!("{HUNT} --rounds 2 {more}"), "another hunt");
    }
    assert_refused(&folder, &HUNT.replace("llc-22", "./llc"), "the compiler is not the same");
    assert_refused(&folder, &HUNT.replace("found", "taken"), "taken/hunt.json");
    for (other, more) in [("seeded", "--seed 1"), ("extended", "--spec own.toml"), ("idle", "")] {
        assert_eq!(folder.run(&format!("{} --seconds 0 {more}", HUNT.replace("found", other))).code, 0);
    }
    assert_refused(&folder, "hunt --merge found extended -o merged", "two hunts");
    assert_refused(&folder, "hunt --merge seeded -o found", "another hunt");
    assert_refused(&folder, "hunt --merge idle -o found", "rounds that the shards lack");
}

#[test]
fn a_hunt_goes_on_from_a_record_without_digests_and_leaves_edited_tests_alone() {
    if !has("llc-22") {
        return;
    }
    let folder = Folder::with(&[]);
    assert_eq!(folder.run(&format!("{HUNT} --rounds 4")).code, 1);
    let mut record: serde_json::Value = serde_json::from_str(&folder.read("found/record.json")).unwrap();
    record.as_object_mut().unwrap().remove("digests").unwrap();
    folder.write("found/record.json", &record.to_string());
    let test = format!("found/{}", record["tests"].as_object().unwrap().keys().next().unwrap());
    folder.write(&test, MINE);
    let run = folder.run(&format!("{HUNT} --rounds 5"));
    assert!(run.code == 1 && run.err.contains(&test) && folder.read(&test) == MINE, "{}", run.err);
    assert!(folder.read("found/hunt.json").contains("\"rounds\":5"));
}

#[test]
fn a_second_hunt_cannot_enter_the_directory_of_one_that_runs() {
    if !has("llc-22") {
        return;
    }
    // The compiler starts the second hunt, at a time when the first has written its record.
    let folder = Folder::with(&[]);
    let second = format!("'{}' hunt --llc ./llc --mcpu gfx900 -o found --rounds 1", env!("CARGO_BIN_EXE_waitless"));
    folder.script("llc", &format!("[ -e found/record.json ] && mkdir once && {second} 2>said\nexec llc-22 \"$@\""));
    assert_ne!(folder.run("hunt --llc ./llc --mcpu gfx900 -o found --rounds 1").code, 2);
    assert!(folder.read("said").contains("another hunt is running in found"));
}
