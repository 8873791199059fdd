//! `waitless opt` and `waitless cost`.

use crate::support::{Folder, load_and_use};

fn slow() -> String {
    load_and_use(0).replace("\tv_add_u32", "\tv_exp_f32 v8, v9 ; independent\n\tv_add_u32")
}

fn read(folder: &Folder, name: &str) -> String {
    std::fs::read_to_string(folder.path(name)).unwrap()
}

#[test]
fn opt_writes_a_safe_file_and_reports_the_cycles_that_cost_gives() {
    let folder = Folder::with(&[("a.s", &slow())]);
    let report = folder.run("opt --format json a.s -o b.s").json();
    let cycles = |name: &str| folder.run(&format!("cost --format json {name}")).json()["cycles"].clone();
    assert_eq!((&report["cycles_before"], &report["cycles_after"]), (&cycles("a.s"), &cycles("b.s")));
    let [before, after, bound] =
        ["cycles_before", "cycles_after", "lower_bound"].map(|key| report[key].as_f64().unwrap());
    assert!(bound <= after && after < before, "{report}");
    assert_eq!(folder.run("check b.s").code, 0);
    assert!(read(&folder, "b.s").contains("\tv_exp_f32 v8, v9 ; independent\n\ts_waitcnt vmcnt(0)\n"));
    assert_eq!(folder.run("opt --format json b.s -o c.s").json()["changed"], false);
}

#[test]
fn the_patch_goes_to_standard_output_and_the_explanation_beside_it() {
    let run = Folder::with(&[("a.s", &slow())]).run("opt --only waits --diff --explain a.s");
    assert!(
        run.out.starts_with("--- a.s\n+++ a.s\n@@")
            && run.out.lines().filter(|it| it.starts_with(['+', '-'])).count() == 4
    );
    assert!(run.err.contains("await          line 5: s_waitcnt vmcnt(0)"), "{}", run.err);
}

#[test]
fn unsafe_input_is_refused_and_nothing_is_written() {
    let folder = Folder::with(&[("a.s", &load_and_use(1))]);
    let run = folder.run("opt a.s -o b.s");
    assert!(run.code == 1 && run.out.contains("read-before-wait") && !folder.path("b.s").exists(), "{}", run.out);
}

#[test]
fn the_assumption_of_plain_accesses_comes_with_its_warning() {
    let run = Folder::with(&[("a.s", &slow())]).run("opt --assume plain-accesses a.s -o b.s");
    assert!(run.out.contains("That is false of code with atomic"), "{}", run.out);
}

#[test]
fn the_model_can_be_printed_changed_and_given_back() {
    let folder = Folder::with(&[("a.s", &load_and_use(0)), ("far.toml", "format = 1\nevents.vector.latency = 1200\n")]);
    folder.write("same.toml", &folder.run("cost --print-model").out);
    let cycles =
        |flags: &str| folder.run(&format!("cost --format json {flags} a.s")).json()["cycles"].as_f64().unwrap();
    assert_eq!(cycles("--model same.toml"), cycles(""));
    assert_eq!([cycles("--model far.toml"), cycles("--memory-scale 2")], [cycles("") + 600.0; 2]);
    assert!(cycles("--waves 4") < cycles("") / 3.0);
}

#[test]
fn a_profile_is_shown_beside_the_model_and_guides_the_search() {
    let code = [
        "global_load_dword v1, v[2:3], off",
        "s_waitcnt vmcnt(0)",
        "v_exp_f32_e32 v4, v5",
        "v_mov_b32_e32 v6, v1",
        "s_endpgm",
    ];
    let row = |(at, (inst, cycles)): (usize, (&str, u32))| format!("{},\"{inst}\",1,{cycles},0\n", 8 * at);
    let rows: String = code.into_iter().zip([4, 5000, 16, 4, 4]).enumerate().map(row).collect();
    let (kernel, profile) =
        (format!("k:\n{}\n", code.join("\n")), format!("Vaddr,Instruction,Hitcount,Latency,Idle\n{rows}"));
    let folder = Folder::with(&[("a.s", &kernel), ("p.csv", &profile), ("b.s", &kernel.replace("v6", "v7"))]);
    let shown = folder.run("cost --mcpu gfx900 --profile p.csv a.s").out;
    assert!(shown.contains("5000      5000  line 3      s_waitcnt vmcnt(0)"), "{shown}");
    let found = folder.run("opt --mcpu gfx900 --profile p.csv --format json a.s -o c.s --html c.html").json();
    assert_eq!([&found["cycles_before"], &found["cycles_after"]], [5028.0, 5012.0]);
    for command in ["cost", "opt -o c.s"] {
        let refused = folder.run(&format!("{command} --mcpu gfx900 --profile p.csv b.s"));
        assert!(
            refused.code == 2 && refused.err.contains("p.csv:5") && refused.err.contains("b.s:5"),
            "{}",
            refused.err
        );
    }
}

#[test]
fn wrong_options_get_a_message_that_names_the_cause() {
    let folder = Folder::with(&[("a.s", &slow()), ("m.toml", "format = 1\n\ninstruction.issue = \"nonsense\"\n")]);
    for (arguments, cause) in [
        ("cost --model m.toml a.s", "m.toml:3: unknown class"),
        ("opt --model m.toml a.s -o b.s", "m.toml:3: unknown class"),
        ("cost --model none.toml a.s", "none.toml"),
        ("cost --waves 0 a.s", "1 to 32 waves"),
        ("cost --memory-scale NaN a.s", "scaled by"),
        ("opt --only nops a.s -o b.s", "waits, motion, merges and values"),
        ("opt --without issue a.s -o b.s", "combine-waits"),
        ("opt --time-limit soon a.s -o b.s", "no number of seconds"),
        ("opt --diff a.s -o -", "standard output"),
    ] {
        let run = folder.run(arguments);
        assert!(run.code == 2 && run.err.contains(cause), "{arguments}: {}", run.err);
    }
}
