//! The command-line contract of `check`.

use crate::support::{Folder, Run, load_and_use, waitless};
use serde_json::json;

fn folder() -> Folder {
    let unknown = load_and_use(0).replace("v_add_u32", "v_frobnicate");
    Folder::with(&[
        ("all/bad.s", &load_and_use(1)),
        ("all/good.s", &load_and_use(0)),
        ("all/new.s", &unknown),
        ("empty.s", ""),
    ])
}

#[test]
fn a_violation_is_shown_on_the_users_lines_with_its_rule_and_weakest_repair() {
    let run = folder().run("check all/bad.s");
    assert_eq!(run.code, 1);
    for part in [
        "violation[read-before-wait]",
        "all/bad.s:6:",
        "global_load_dword v2",
        "vmcnt(1) lets it stay pending",
        "wait for vmcnt(0)",
    ] {
        assert!(run.out.contains(part), "{part} in {}", run.out);
    }
}

#[test]
fn json_has_the_fields_of_the_contract() {
    let all = folder().run("check --format json all/bad.s").json();
    assert_eq!(
        [&all["file"], &all["verdict"], &all["instructions"], &all["needless"]],
        [&json!("all/bad.s"), &json!("violation"), &json!(5), &json!([])]
    );
    assert_eq!([&all["functions"][0]["name"], &all["functions"][0]["verdict"]], ["sum", "violation"]);
    let finding = &all["findings"][0];
    assert_eq!(
        [&finding["rule"], &finding["function"], &finding["line"]],
        [&json!("read-before-wait"), &json!("sum"), &json!(6)]
    );
}

#[test]
fn an_unknown_instruction_gives_unknown_with_its_line() {
    let run = folder().run("check --format json all/new.s");
    assert_eq!((run.code, &run.json()["unknowns"][0]["line"]), (3, &json!(6)));
}

#[test]
fn unreadable_outranks_violation_which_outranks_unknown_and_no_file_hides_another() {
    let folder = folder();
    assert_eq!(folder.run("check all/good.s all/new.s").code, 3);
    assert_eq!(folder.run("check all").code, 1);
    let run = folder.run("check --format json empty.s all");
    assert_eq!((run.code, run.out.lines().count()), (2, 4));
}

#[test]
fn what_cannot_be_read_gets_exit_2_and_its_cause() {
    let folder = folder();
    folder.write("bare.s", "s_endpgm\n");
    folder.write("none/notes.txt", "");
    let cases = [
        ("check missing.s", "missing.s: No such file"),
        ("check empty.s", "empty.s: the file is empty"),
        ("check none", "has no file"),
        ("check bare.s", "--mcpu"),
        ("check --mcpu gfx9999 all/good.s", "unknown target `gfx9999`"),
        ("check --mattr +warp all/good.s", "unknown feature `warp`"),
        ("check --only timing all/good.s", "the groups are"),
    ];
    for (arguments, cause) in cases {
        let run = folder.run(arguments);
        assert!(run.code == 2 && run.err.contains(cause), "{arguments}: {}", run.err);
    }
}

#[test]
fn only_leaves_the_other_groups_out_and_says_so() {
    let run = folder().run("check --only wait-states all/bad.s");
    assert!(run.code == 0 && run.out.contains("not checked: counters, ordering"), "{}", run.out);
}

#[test]
fn a_dash_reads_standard_input() {
    let folder = folder();
    let input = std::fs::File::open(folder.path("all/bad.s")).unwrap();
    assert_eq!(Run::from(waitless(&folder.path(""), "check -").stdin(input).output().unwrap()).code, 1);
}

#[test]
fn shards_and_threads_do_not_change_the_output() {
    let folder = folder();
    let joined = [1, 2].map(|shard| folder.run(&format!("check --format json --shard {shard}/2 all")).out).concat();
    assert_eq!(joined, folder.run("check --format json --jobs 1 all").out);
    assert_eq!(joined, folder.run("check --format json --jobs 4 all").out);
}

#[test]
fn a_baseline_accepts_a_finding_that_has_moved_but_not_a_second_one() {
    let folder = folder();
    folder.write("known.json", &folder.run("check --format json all").out);
    folder.write("all/bad.s", &format!("; a new heading\n{}", load_and_use(1)));
    let run = folder.run("check --baseline known.json all");
    assert!(run.code == 0 && run.out.contains("all/bad.s: violation"), "{}", run.out);
    let again = "\tglobal_load_dword v2, v[6:7], off\n\tv_add_u32 v3, v1, v2\n\ts_endpgm";
    folder.write("all/bad.s", &load_and_use(1).replace("\ts_endpgm", again));
    assert_eq!(folder.run("check --baseline known.json all").code, 1);
    assert_eq!(folder.run("check --baseline all/good.s all").code, 2);
}

#[test]
fn sarif_places_each_finding() {
    let log = folder().run("check --format sarif all").json();
    let results = log["runs"][0]["results"].as_array().unwrap();
    assert_eq!(results.iter().map(|it| &it["ruleId"]).collect::<Vec<_>>(), ["read-before-wait", "unknown"]);
    let place = &results[0]["locations"][0]["physicalLocation"];
    assert_eq!((&place["artifactLocation"]["uri"], &place["region"]["startLine"]), (&json!("all/bad.s"), &json!(6)));
}

#[test]
fn needless_gives_the_weakest_wait_and_the_cycles_that_it_saves() {
    let text = load_and_use(0).replace("v1, v2", "v1, v1");
    let listed = Folder::with(&[("loose.s", &text)]).run("check --needless --format json loose.s").json();
    let saving = &listed["needless"][0];
    assert_eq!((&saving["line"], &saving["replacement"]), (&json!(5), &json!("s_waitcnt vmcnt(1)")));
    assert!(saving["cycles_saved"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_non_temporal_load_is_plain_and_one_with_a_scope_is_not() {
    let needless = |bits| {
        let text = format!(
            "global_load_dword v2, v[0:1], off {bits}\ns_waitcnt vmcnt(0)\nglobal_load_dword v3, v[4:5], off\ns_endpgm\n"
        );
        let run = Folder::with(&[("in.s", &text)])
            .run("check --needless --assume plain-accesses --format json --mcpu gfx900 in.s");
        run.json()["needless"].as_array().unwrap().len()
    };
    assert_eq!((needless("glc slc"), needless("glc")), (1, 0));
}

#[test]
fn a_wait_between_two_stores_is_needless_only_if_accesses_are_plain() {
    let text = "global_store_dword v[0:1], v2, off\ns_waitcnt vmcnt(0)\nglobal_store_dword v[4:5], v3, off\ns_endpgm\n";
    let folder = Folder::with(&[("release.s", text)]);
    let count = |flags| {
        folder.run(&format!("check --needless --format json --mcpu gfx900 {flags} release.s")).json()["needless"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!((count(""), count("--assume plain-accesses")), (0, 1));
}

#[test]
fn a_page_never_takes_the_place_of_code() {
    let folder = folder();
    for command in ["check all", "cost all/good.s", "opt all/good.s -o out.s", "opt all/bad.s -o all/good.s"] {
        let run = folder.run(&format!("{command} --html ./all/good.s"));
        assert_eq!((run.code, run.err.contains("would overwrite")), (2, true), "{command}");
    }
    assert_eq!(folder.run("opt all/good.s -o new.s --html new.s").code, 2);
    assert_eq!(folder.run("check all/good.s").code, 0);
}

#[test]
fn a_verdict_says_what_it_has_left_out() {
    let folder = folder();
    assert!(folder.run("fix --only counters all/bad.s -o out.s").out.contains("not checked: wait-states, ordering"));
    assert!(folder.run("check --no-certify all/good.s").out.contains("not certified"));
    assert!(!folder.run("check all/good.s").out.contains("not c"));
    let warns = |line| folder.run(&format!("check --fact {line}:v3<4 all/good.s")).err.contains("is not used");
    assert!(warns(99) && !warns(6));
}

#[test]
fn objects_and_numbered_libraries_of_a_directory_are_read_unless_they_are_only_for_the_host() {
    let folder = Folder::with(&[("lib/good.s", &load_and_use(0))]);
    std::fs::copy("/bin/sh", folder.path("lib/host.o")).unwrap();
    assert_eq!(folder.run("check lib").code, 0);
    for name in ["lib/k.o", "lib/libk.so.1.2"] {
        folder.write(name, &load_and_use(1));
        assert!(folder.run("check lib").out.contains(&format!("{name}: violation")));
    }
}

#[test]
fn a_baseline_knows_its_files_with_or_without_a_leading_dot() {
    let folder = folder();
    folder.write("known.json", &folder.run("check --format json all").out);
    assert_eq!(folder.run("check --baseline known.json ./all").code, 0);
}

#[test]
fn what_mir_names_but_does_not_run_is_neither_a_read_nor_a_wait_state() {
    let check = |body: &str, flags: &str| {
        let text = format!("name: k\nbody: |\n  bb.0:\n    {}\n    S_ENDPGM 0\n", body.replace(" / ", "\n    "));
        Folder::with(&[("k.mir", &format!("---\n{text}...\n"))]).run(&format!("check --mcpu gfx900 {flags} k.mir")).code
    };
    let load = "$vgpr0 = GLOBAL_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec";
    let export = |first| format!("{load} / EXP_DONE 9, {first}, undef $vgpr0, undef $vgpr0, undef $vgpr0, 1, 0, 1");
    assert_eq!((check(&export("$vgpr1"), ""), check(&export("$vgpr0"), "")), (0, 1));
    let copy = "$m0 = S_MOV_B32 0 / $vgpr9 = COPY $vgpr9 / S_SENDMSG 1, implicit $exec, implicit $m0";
    assert_eq!((check(copy, ""), check(copy, "--only counters")), (3, 0));
}

#[test]
fn a_baseline_accepts_as_many_unlisted_findings_as_it_has_counted() {
    let faults =
        |count: usize| "global_load_dword v1, v[4:5], off\nv_mov_b32 v2, v1\ns_waitcnt 0\n".repeat(count) + "s_endpgm";
    let folder = Folder::with(&[("k.s", &faults(110))]);
    folder.write("known.json", &folder.run("check --mcpu gfx900 --format json k.s").out);
    assert_eq!(folder.run("check --mcpu gfx900 --baseline known.json k.s").code, 0);
    folder.write("k.s", &faults(111));
    assert_eq!(folder.run("check --mcpu gfx900 --baseline known.json k.s").code, 1);
    assert_eq!(folder.run("check --mcpu gfx900 --baseline known.json --html known.json k.s").code, 2);
}

#[test]
fn a_rule_holds_for_each_form_of_its_instructions() {
    for (mcpu, first, second, rule) in [
        ("gfx1100", "v_cmpx_class_f32_e64 v0, v1", "v_permlane16_b32 v2, v3, s0, s1", "cmpx-then-permlane"),
        ("gfx942", "v_cvt_pk_fp8_f32 v0, v1, v2 op_sel:[0,0,1,0]", "v_mov_b32 v3, v0", "partial-write-then-valu"),
        ("gfx1250", "v_sqrt_f32 v0, v1", "v_swap_b32 v2, v1", "trans-coexecution"),
        ("gfx900", "s_mov_b32 m0, s0", "v_interp_p1ll_f16 v1, v0, attr2.y", "m0-then-index"),
        ("gfx900", "s_mov_b32 m0, s0", "v_interp_p1_f32_e64 v1, v0, attr2.y", "m0-then-index"),
    ] {
        let folder = Folder::with(&[("k.s", &format!("{first}\n{second}\ns_endpgm"))]);
        assert_eq!(folder.run(&format!("check --mcpu {mcpu} --format json k.s")).json()["findings"][0]["rule"], rule);
    }
}
