//! `hunt`, `reduce`, and the script for several machines. They need llc 22.

use crate::ledger::{on_llc_22, passes};
use crate::support::{Folder, Run, has, load_and_use, root, run_in};
use serde_json::Value;
use std::process::Command;

/// A hunt's record without its times, which no two runs share.
fn record(folder: &Folder, directory: &str) -> Value {
    let mut record: Value = serde_json::from_str(&folder.read(&format!("{directory}/record.json"))).unwrap();
    record["seconds"].take();
    record["groups"].as_object_mut().unwrap().values_mut().for_each(|group| _ = group["seconds"].take());
    record
}

#[test]
fn shards_that_are_resumed_and_merged_give_the_record_of_one_hunt() {
    if !has("llc-22") {
        return;
    }
    let (folder, hunt) = (Folder::with(&[]), "hunt --llc llc-22 --mcpu gfx900 --format json");
    let whole = folder.run(&format!("{hunt} --rounds 4 -o whole"));
    assert_eq!(whole.code, 1, "{}", whole.err);
    for (shard, rounds) in [(1, 1), (1, 4), (2, 4)] {
        assert_ne!(folder.run(&format!("{hunt} --rounds {rounds} --shard {shard}/2 -o {shard}")).code, 2);
    }
    assert_eq!(folder.run("hunt --merge 2 1 -o merged").code, 1);
    assert_eq!(record(&folder, "merged"), record(&folder, "whole"));
    assert!(folder.run("hunt --merge 1 whole -o twice").err.contains("the same rounds"));
    assert!(folder.run(&format!("{hunt} --seed 1 -o whole")).err.contains("another hunt"));
    let groups: Vec<Value> = whole.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(["merge", "two-branches"].iter().all(|shape| groups.iter().any(|it| it["shape"] == *shape)));
    assert!(on_llc_22(&folder, &folder.path("merged")).iter().all(|it| it.1 == Some(true)));
    for group in groups.iter().filter(|_| has("FileCheck-22")) {
        assert!(!passes(&folder.path("merged").join(group["test"].as_str().unwrap()), "llc-22"), "{group}");
    }
}

#[test]
fn a_miscompile_in_ir_is_reduced_to_a_test_that_fails() {
    if !has("llc-22") || !has("llvm-reduce-22") {
        return;
    }
    let text = std::fs::read_to_string(root().join("tests/findings/llc/message-answer-overtaken.ll")).unwrap();
    let padded = text.replace("  ret void", "  call void @llvm.amdgcn.s.sleep(i32 1)\n  ret void");
    let folder = Folder::with(&[("in.ll", &padded), ("out/.keep", "")]);
    let run = folder.run("reduce in.ll --llc llc-22 --mcpu gfx1100 -o out/small.ll --format json");
    assert_eq!((&run.json()["instructions"], &run.json()["rule"]), (&4.into(), &"read-before-wait".into()));
    assert!(run.json()["report"].as_str().unwrap().contains("LLVM version 22"));
    assert_eq!(on_llc_22(&folder, &folder.path("out")), [("small".to_owned(), Some(true))]);
}

#[test]
fn a_missed_merge_and_a_needless_wait_are_reduced_to_what_shows_them() {
    let kernel =
        |body: &str| format!("k:\nv_mov_b32 v9, 0\n{body}\nv_add_u32 v3, v1, v2\nv_mov_b32 v8, v9\ns_endpgm\n");
    let apart = kernel("ds_read_b32 v1, v0\nds_read_b32 v2, v0 offset:4\ns_waitcnt lgkmcnt(0)");
    let folder = Folder::with(&[("apart.s", &apart), ("wait.s", &kernel("s_waitcnt vmcnt(0)"))]);
    let reduce = |file: &str, fault: &str| {
        folder.run(&format!("reduce {file} --mcpu gfx900 --assume plain-accesses --{fault} -o small.s"))
    };
    assert_eq!(reduce("apart.s", "missed-merge").code, 0);
    assert!(folder.read("small.s").matches("ds_read_b32").count() == 2 && !folder.read("small.s").contains("v_mov"));
    assert!(reduce("wait.s", "missed-merge").err.contains("nothing to reduce"));
    assert_eq!(reduce("wait.s", "needless").code, 0);
    assert!(folder.read("small.s").contains("s_waitcnt") && !folder.read("small.s").contains("v8"));
}

#[test]
fn checks_that_gnu_parallel_shares_out_print_what_one_run_does() {
    if !has("parallel") {
        return;
    }
    let folder = Folder::with(&[("in {} $x/6.s", "\u{0}")]);
    (0..5).for_each(|number| folder.write(&format!("in {{}} $x/{number}.s"), &load_and_use(number % 2)));
    let arguments = ["check", "--format", "json", "in {} $x"];
    let mut sharded = Command::new(root().join("scripts/sharded"));
    sharded.env("WAITLESS", env!("CARGO_BIN_EXE_waitless")).current_dir(folder.path("")).args(["parallel", "4", "out"]);
    let [whole, merged]: [Run; 2] = [&mut crate::support::waitless(&folder.path(""), ""), &mut sharded]
        .map(|command| command.args(arguments).output().unwrap().into());
    assert_eq!((whole.code, whole.out.lines().count()), (2, 6));
    assert_eq!((merged.code, merged.out), (whole.code, whole.out));
    assert_eq!(run_in(&folder.path(""), "check --shard 5/4 .").code, 2);
}

#[test]
fn a_reduced_test_keeps_the_users_options_and_none_of_the_inputs_run_lines() {
    let text = load_and_use(1).replace("v1, v2", "v1, v2 ; RUN: stray");
    let folder = Folder::with(&[("in.s", &text), ("own.toml", "format = 1\n")]);
    let test = folder.run("reduce in.s --spec own.toml --fact s0==1 -o -").out;
    assert_eq!(test.matches("RUN:").count(), 1, "{test}");
    assert!(test.contains("--fact=s0==1") && test.contains("own.toml") && !test.contains("Versions"), "{test}");
}

#[test]
fn a_reduced_test_fails_on_the_faulty_compiler_and_passes_on_a_right_one() {
    if !["llc-22", "llc-19", "FileCheck-22"].into_iter().all(has) {
        return;
    }
    let faults = [
        ("lds-dma-typed-read.ll", "--mcpu gfx1030", "si-insert-waitcnts"),
        ("typed-store-too-wide.ll", "--mcpu gfx900 --pass si-load-store-opt", "si-load-store-opt"),
    ];
    for (name, options, pass) in faults {
        let text = std::fs::read_to_string(root().join("tests/findings/llc").join(name)).unwrap();
        let folder = Folder::with(&[("in.ll", &text)]);
        let run = folder.expect(0, &format!("reduce in.ll --whole --llc llc-22 {options} -o out.ll"));
        run.says(&[&format!("Guilty pass: {pass}"), "Faulty code:"]);
        assert!(!folder.read("out.ll").lines().any(|it| it.contains("RUN:") && it.contains("waitless")));
        assert_eq!(["llc-22", "llc-19"].map(|llc| passes(&folder.path("out.ll"), llc)), [false, true], "{name}");
    }
}

#[test]
fn the_guilty_pass_of_a_fault_in_mir_is_named() {
    if has("llc-22") {
        let text = std::fs::read_to_string(root().join("tests/findings/llc/write-back-alone.mir")).unwrap();
        let command = "reduce in.mir --whole --llc llc-22 --mcpu gfx942 -o out.mir --format json";
        let run = Folder::with(&[("in.mir", &text)])
            .expect(0, &format!("{command} -- -run-pass=si-memory-legalizer,si-insert-waitcnts"));
        assert_eq!(run.json()["guilty"], "si-insert-waitcnts");
    }
}

#[test]
fn a_hunt_in_source_programs_finds_the_read_that_does_not_wait_for_a_copy() {
    if ["llc-22", "clang-22"].into_iter().all(has) {
        let hunt = "hunt --llc llc-22 --source --mcpu gfx942 --rule lds-copy-overlap --seed 2 --rounds 3 -o found";
        Folder::with(&[]).expect(1, hunt).says(&["found/lds-copy-overlap.", ".source.ll"]);
    }
}

#[test]
fn a_hunt_in_mutants_leaves_out_what_the_older_compiler_has_too() {
    if has("llc-22") {
        let text = std::fs::read_to_string(root().join("tests/findings/llc/lds-dma-typed-read.ll")).unwrap();
        let folder = Folder::with(&[("in.ll", &text.replace(") {", r#") "target-cpu"="gfx1030" {"#))]);
        let hunt = "hunt --llc llc-22 --mutate in.ll --rounds 2";
        folder.expect(1, &format!("{hunt} --rule lds-copy-overlap -o all")).says(&["all/lds-copy-overlap.kernel."]);
        folder.expect(0, &format!("{hunt} --against llc-22 -o new"));
    }
}
