//! The faults of llc in `tests/findings`, and what `docs/findings.md` says of them.

use crate::support::{Folder, has, root};
use itertools::Itertools;
use rayon::prelude::*;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The faults of a directory of tests, each with whether llc 22 has it.
pub fn on_llc_22(folder: &Folder, tests: &Path) -> Vec<(String, Option<bool>)> {
    std::fs::create_dir_all(folder.path("llvm")).unwrap();
    _ = std::os::unix::fs::symlink(waitless_ir::Tools::locate("llc-22".as_ref()).unwrap(), folder.path("llvm/llc-22"));
    let run = folder.run(&format!("experiment history --llvm-dir llvm -o history --input {}", tests.display()));
    assert_eq!(run.code, 0, "{}", run.err);
    verdicts(&serde_json::from_str(&folder.read("history/history.json")).unwrap())
}

fn verdicts(history: &Value) -> Vec<(String, Option<bool>)> {
    let rows = history["rows"].as_array().unwrap().iter().filter(|row| row["release"] == 22);
    rows.map(|row| (row["fault"].as_str().unwrap().to_owned(), row["is_faulty"].as_bool())).collect()
}

fn recorded(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(root().join("papers/results").join(name)).unwrap()).unwrap()
}

/// Whether a test's RUN lines pass with a compiler, which must take it.
pub fn passes(test: &Path, llc: &str) -> bool {
    let (folder, text) = (Folder::with(&[]), std::fs::read_to_string(test).unwrap());
    let run = |line: &str| {
        let programs = format!(r#"llc() {{ {llc} "$@"; }}; FileCheck() {{ FileCheck-22 "$@"; }}"#);
        let line = line.replace("%s", r#""$0""#).replace("%t", "out");
        let script = format!(r#"{programs}; not() {{ "$@"; test $? = 1; }}; {line}"#);
        Command::new("bash").args(["-c", &script]).arg(test).current_dir(folder.path("")).output().unwrap()
    };
    let (compile, check) = text.lines().filter_map(|it| it.get(1..)?.strip_prefix(" RUN: ")).collect_tuple().unwrap();
    assert!(run(compile).status.success() && check.contains("FileCheck"), "{}", test.display());
    let status = run(check).status.code();
    assert!(matches!(status, Some(0 | 1)), "{}", test.display());
    status == Some(0)
}

/// The files of a folder of `tests/findings`, each with the name of its fault.
fn files(folder: &str) -> Vec<(String, PathBuf)> {
    let paths = std::fs::read_dir(root().join("tests/findings").join(folder)).unwrap().map(|it| it.unwrap().path());
    let fault = |path: &Path| path.file_name().unwrap().to_str().unwrap().split('.').next().unwrap().to_owned();
    paths.sorted().map(|path| (fault(&path), path)).collect()
}

/// A fault of llc 22, as the manual's tables have it.
struct Row {
    name: String,
    reach: String,
    is_new: bool,
}

fn rows() -> Vec<Row> {
    let manual = std::fs::read_to_string(root().join("docs/findings.md")).unwrap();
    let of_section = |heading: &str, is_new| {
        let section = manual.split_once(heading).unwrap().1.split("\n#").next().unwrap();
        let cells = section.lines().filter_map(|it| it.strip_prefix("| `")).map(|it| it.split(" | ").collect_vec());
        cells.map(move |it| Row { name: it[0].trim_end_matches('`').into(), reach: it[3].into(), is_new })
    };
    let sections = [("### With no report", true), ("### Rules that only a manual has", true), ("### Known", false)];
    sections.into_iter().flat_map(|(heading, is_new)| of_section(heading, is_new)).collect()
}

#[test]
fn llc_22_has_the_faults_that_the_manual_and_the_recorded_history_give_it() {
    if has("llc-22") {
        let found = on_llc_22(&Folder::with(&[]), &root().join("tests/findings/llc"));
        verdicts(&recorded("history.json")).iter().for_each(|it| assert!(found.contains(it), "{it:?}"));
        let faulty = found.into_iter().filter(|it| it.1 == Some(true)).map(|it| it.0).sorted().collect_vec();
        assert_eq!(faulty, rows().into_iter().map(|it| it.name).sorted().collect_vec());
    }
}

#[test]
fn each_fault_of_llc_22_has_a_filecheck_test_that_it_fails() {
    if has("llc-22") && has("FileCheck-22") {
        let (rows, mut tests) = (rows(), files("llc"));
        tests.retain(|(name, _)| rows.iter().any(|it| it.name == *name));
        tests.par_iter().for_each(|(name, path)| assert!(!passes(path, "llc-22"), "{name}"));
    }
}

#[test]
fn the_programs_that_reach_a_fault_from_further_up_do() {
    if !has("llc-22") || !has("clang-22") {
        return;
    }
    files("reach").par_iter().for_each(|(name, path)| {
        let text = std::fs::read_to_string(path).unwrap();
        let (_, claim) = text.lines().next().unwrap().split_once(" On ").unwrap();
        let (mcpu, rule) = claim.split_once(", audit finds ").unwrap();
        let folder = Folder::with(&[("in.cl", &text), ("in.ll", &text)]);
        if path.extension().is_some_and(|it| it == "cl") {
            let flags = "-cl-std=CL2.0 -cl-no-stdinc -target amdgcn-amd-amdhsa -nogpulib -O2 -S -emit-llvm";
            folder.tool(&format!("clang-22 {flags} -mcpu={mcpu} in.cl -o in.ll"));
        }
        let run = folder.expect(1, &format!("audit in.ll --mcpu {mcpu} --llc llc-22"));
        assert!(run.out.lines().any(|it| it.contains("guilty: ") && it.contains(rule)), "{name}: {}", run.out);
    });
}

#[test]
fn the_manual_counts_the_faults_and_says_what_reaches_them() {
    let (rows, manual) = (rows(), std::fs::read_to_string(root().join("docs/findings.md")).unwrap());
    let programs = [files("llc"), files("reach")].concat();
    for Row { name, reach, .. } in &rows {
        let has = |extension| programs.iter().any(|it| it.0 == *name && it.1.extension().unwrap() == extension);
        let shown = [("source", "cl"), ("IR", "ll"), ("MIR", "mir")].into_iter().find(|it| has(it.1)).unwrap().0;
        // A cell that names its own evidence rests on the corpus or on the recorded hunt.
        assert!(reach == shown || reach.contains(": "), "{name}: {shown}");
    }
    for (label, is_new) in [("No report that we know of", true), ("Known", false)] {
        let own = rows.iter().filter(|it| it.is_new == is_new).collect_vec();
        let counts = ["source", "IR", "MIR"].map(|word| own.iter().filter(|it| it.reach.starts_with(word)).count());
        let line = format!("| {label} | {} | {} |", own.len(), counts.iter().join(" | "));
        assert!(manual.contains(&line), "{line}");
    }
}

#[test]
fn the_ledger_sorts_each_recorded_failure_and_the_manual_tells_each_of_its_causes() {
    let ledger = std::fs::read_to_string(root().join("tests/findings/ledger.tsv")).unwrap();
    let manual = std::fs::read_to_string(root().join("docs/findings.md")).unwrap();
    let rows: Vec<Vec<_>> = ledger.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    rows.iter().for_each(|row| assert!(manual.contains(&format!("`{}`", row[0])), "{}", row[0]));
    let (suite, hunt) = (recorded("suite.json"), recorded("hunt.json"));
    let (text, list) = (|it: &Value| it.as_str().unwrap().to_owned(), |it: &Value| it.as_array().unwrap().clone());
    let functions =
        |it: Value| list(&it["functions"]).into_iter().map(move |name| text(&it["rule"]) + "/" + &text(&name));
    let failures = list(&suite["failing_safety_tests"]).into_iter().flat_map(functions).collect();
    let groups: Vec<_> = list(&hunt["groups"]).iter().map(|it| text(&it["test"])).collect();
    for (column, mut names) in [(2, failures), (3, groups)] {
        assert!(!names.is_empty());
        let patterns = rows.iter().map(|row| row[column]).filter(|it| *it != "-");
        let patterns = regex::RegexSet::new(patterns.map(|it| format!("^({it})"))).unwrap();
        names.retain(|name| !patterns.is_match(name));
        assert_eq!(names, [""; 0]);
    }
}
