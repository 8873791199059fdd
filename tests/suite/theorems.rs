//! `prove` proves what is true, and fails when a model, a rule or a cache is made wrong.

use crate::support::{SPEC, read};
use waitless_experiments::studies::pass_models;
use waitless_ir::spec::Level;
use waitless_ir::{Spec, TargetHint, Tools};
use waitless_verify::theorems::{Fault, Job, Request, Theorem, jobs};
use waitless_verify::validate::validate;
use waitless_verify::{Options, Verdict, check};

fn request(mcpu: &str) -> Request {
    Request { hint: TargetHint::new(Some(mcpu), None).unwrap(), ..Request::default() }
}

fn prove(spec: &Spec, request: &Request, start: &str) -> Vec<Theorem> {
    let theorems: Vec<Theorem> =
        jobs(spec, request).unwrap().iter().filter(|it| it.name.starts_with(start)).map(Job::run).collect();
    assert!(!theorems.is_empty(), "no theorem starts with {start}");
    theorems
}

/// The one theorem with this name, for the processor that the name holds.
fn theorem(spec: &Spec, name: &str) -> Theorem {
    prove(spec, &request(name.split('/').nth(1).unwrap()), name).remove(0)
}

#[test]
fn the_theorems_hold() {
    let groups =
        [("gfx900", "transfer"), ("gfx900", "pass"), ("gfx1200", "transfer"), ("gfx942", "memory/gfx942/agent")];
    for (mcpu, start) in groups {
        for theorem in prove(&SPEC, &request(mcpu), start) {
            assert_eq!(theorem.verdict, Verdict::Safe, "{theorem:#?}");
            assert!(theorem.queries >= 2 && !theorem.claim.is_empty() && !theorem.bounds.is_empty(), "{theorem:#?}");
        }
    }
}

#[test]
fn each_fault_breaks_a_proof_and_becomes_a_program_that_a_command_objects_to() {
    let expected = [
        (Fault::LdsDmaWait, "gfx900", "score-brackets", "check", "lds-copy-overlap"),
        (Fault::RedundantWait, "gfx900", "wait-merging", "check --needless", "already met"),
        (Fault::GsRegFence, "gfx1100", "fence-lowering", "check --needless", "nothing that it could act on"),
        (Fault::MergeSccWaw, "gfx803", "dependence-test", "validate", ""),
        (Fault::InlineasmWaitState, "gfx900", "wait-state-search", "check", "lane-select"),
        (Fault::DiamondShortPath, "gfx900", "wait-state-search", "check", "lane-select"),
        (Fault::LoopFenceDropped, "gfx90a", "wait-merging", "validate", ""),
    ];
    assert_eq!(expected.len(), Fault::NAMES.len());
    for (fault, mcpu, model, command, words) in expected {
        let theorem =
            prove(&SPEC, &Request { faults: vec![fault], ..request(mcpu) }, &format!("pass/{mcpu}/{model}")).remove(0);
        assert_eq!(theorem.verdict, Verdict::Violation, "{fault}");
        let found = theorem.counterexample.unwrap();
        assert!(found.rejected_by.as_deref() == Some(command) && found.reason.contains(words), "{fault}: {found:#?}");
    }
}

#[test]
fn the_litmus_tests_need_each_ordering_rule() {
    for rule in ["release-write-back", "write-back-pending", "acquire-invalidate"] {
        let spec = Spec::default().with_level(rule, Level::Off).unwrap();
        assert_eq!(theorem(&spec, "memory/gfx942/agent/message-passing").verdict, Verdict::Violation, "{rule}");
    }
    for rule in ["release-wait", "atomic-scope-bits"] {
        let spec = Spec::default().with_level(rule, Level::Off).unwrap();
        assert_eq!(theorem(&spec, "memory/gfx1030/agent/store-buffering").verdict, Verdict::Violation, "{rule}");
    }
}

#[test]
fn a_relayed_release_needs_an_assumption_or_the_optional_wait() {
    let name = "memory/gfx900/agent/relayed-release";
    let assumed = theorem(&SPEC, name);
    assert_eq!((assumed.verdict, assumed.assumptions.len()), (Verdict::Safe, 1));
    let waiting = theorem(&Spec::default().with_level("release-wait-for-relay", Level::Error).unwrap(), name);
    assert_eq!((waiting.verdict, waiting.assumptions.len()), (Verdict::Safe, 0));
}

#[test]
fn removal_tells_the_needed_from_the_idle() {
    let notes = theorem(&SPEC, "memory/gfx1250/agent/removal").notes;
    let has = |start: &str, words: &str| notes.iter().any(|note| note.starts_with(start) && note.contains(words));
    assert!(has("needed", "global_wb") && has("needed", "global_inv") && has("idle", "xcnt"), "{notes:#?}");
}

fn with_hierarchy(keys: &str, shared_by: &str) -> Spec {
    let cache =
        format!("name = 'L1'\nshared_by = '{shared_by}'\nserves = 'load_without_glc'\ninvalidated_by = 'invalidate'");
    let text =
        format!("format = 1\n[[hierarchy]]\nname = 'mine'\nsource = 'a test'\n{keys}\n[[hierarchy.cache]]\n{cache}\n");
    Spec::default().with_file("mine.toml", &text).unwrap()
}

#[test]
fn the_answers_follow_the_hierarchy() {
    let (passing, flat) = ("memory/gfx900/workgroup/message-passing", "memory/gfx900/ds-then-flat");
    assert_eq!(theorem(&with_hierarchy("arrives_in_order = 1", "WORKGROUP"), passing).verdict, Verdict::Safe);
    assert_eq!(theorem(&with_hierarchy("arrives_in_order = 1", "WAVEFRONT"), passing).verdict, Verdict::Violation);
    assert_eq!(theorem(&with_hierarchy("", "WORKGROUP"), passing).verdict, Verdict::Violation);
    assert!(theorem(&SPEC, flat).claim.contains("needs no wait"));
    assert!(theorem(&with_hierarchy("", "WORKGROUP"), flat).claim.contains("store needs `s_waitcnt lgkmcnt(0)`"));
    let error = jobs(&with_hierarchy("", "17"), &request("gfx900")).err().unwrap().to_string();
    assert!(error.starts_with("mine.toml:8"), "{error}");
}

#[test]
fn check_rejects_the_sequences_that_the_model_found_weak() {
    let rules_broken = |mcpu: &str, lines: &[&str]| {
        let text = format!("---\nname: f\nbody: |\n  bb.0:\n    {}\n    S_ENDPGM 0\n...\n", lines.join("\n    "));
        let (module, rules) = read(mcpu, &text);
        check(&module.functions[0], &rules, &Options::default())
            .findings
            .into_iter()
            .map(|it| it.rule)
            .collect::<Vec<_>>()
    };
    let load = |result: u8, bits: u8, ordering: &str| {
        format!(
            "$vgpr{result} = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, {bits}, implicit $exec :: (load {ordering} (s32), addrspace 1)"
        )
    };
    let (acquire, plain, wait) = (load(2, 5, "syncscope(\"agent\") acquire"), load(3, 0, ""), "S_WAITCNT 0");
    let (inner, outer) = ("BUFFER_GL0_INV implicit $exec", "BUFFER_GL1_INV implicit $exec");
    assert_eq!(rules_broken("gfx1030", &[&acquire, wait, outer, inner, &plain]), [""; 0]);
    assert_eq!(rules_broken("gfx1030", &[&acquire, wait, inner, outer, &plain]), ["acquire-invalidate"]);

    let flag = "$vgpr2 = DS_READ_B32_gfx9 $vgpr0, 0, 0, implicit $exec :: (load syncscope(\"workgroup\") acquire (s32), addrspace 3)";
    let write_back = "BUFFER_WBL2 16, implicit $exec";
    assert_eq!(rules_broken("gfx942", &[flag, wait, write_back]), [""; 0]);
    assert_eq!(rules_broken("gfx942", &[flag, write_back, wait]), ["acquire-wait"]);
}

#[test]
fn another_solver_gives_the_stated_answers() {
    let request = Request { keeps_scripts: true, ..request("gfx900") };
    let theorems = ["transfer/gfx900/join", "pass/gfx900/fence-lowering", "memory/gfx900/ds-then-flat"]
        .map(|it| prove(&SPEC, &request, it));
    for theorem in theorems.concat() {
        assert_eq!(theorem.scripts.len(), theorem.queries);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, theorem.scripts.join("(reset)\n")).unwrap();
        let Ok(output) = std::process::Command::new("z3").arg("-smt2").arg(file.path()).output() else {
            return eprintln!("skipped: the z3 program is not installed");
        };
        let stated = theorem.scripts.iter().filter_map(|it| it.split(":status ").nth(1)?.split(')').next());
        assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), stated.collect::<Vec<_>>());
    }
}

#[test]
fn the_models_agree_with_llc() {
    let tools = Tools::default();
    if tools.find("llc-22").is_err() {
        return eprintln!("skipped: llc-22 is not installed");
    }
    let rows = pass_models::run(&SPEC, &request("gfx900").hint, &tools, 40, 1).unwrap().rows;
    assert_eq!(rows.len(), 7);
    for row in rows.iter().filter(|row| row.with_live_faults || !row.model.starts_with("wait-")) {
        assert!(row.same * 4 >= row.programs * 3, "{row:#?}");
    }
}

#[test]
fn llc_22_merges_across_a_write_of_exec_lo() {
    let (tools, text) = (Tools::default(), include_str!("../findings/llc/merge-across-exec-lo.mir"));
    if tools.find("llc-22").is_err() {
        return eprintln!("skipped: llc-22 is not installed");
    }
    let flags = ["-mtriple=amdgcn", "-mcpu=gfx1030", "-run-pass=si-load-store-opt", "-x=mir", "-o=-"].map(String::from);
    let merged = String::from_utf8(tools.filter("llc", &flags, text.as_bytes()).unwrap()).unwrap();
    let ((before, rules), (after, _)) = (read("gfx1030", text), read("gfx1030", &merged));
    assert_eq!(
        validate(&before.functions[0], &after.functions[0], &rules, &Default::default()).verdict,
        Verdict::Violation
    );
}
