//! The tables of `tests/cases`, whose README says what a row may expect.

use crate::support::{Folder, Run, has, root, run_in};
use itertools::Itertools;
use rayon::prelude::*;
use regex::RegexBuilder;
use std::path::PathBuf;

struct Row {
    folder: PathBuf,
    /// The option that names its target, if the files do not.
    target: String,
    files: Vec<String>,
    expected: String,
}

impl Row {
    fn run(&self, command: &str) -> Run {
        run_in(&self.folder, &format!("{command} {}", self.target))
    }

    fn is_binary(&self) -> bool {
        self.files.iter().any(|it| it.ends_with(".co") || it.ends_with(".hipfb"))
    }

    fn read(&self, file: usize) -> String {
        std::fs::read_to_string(self.folder.join(&self.files[file])).unwrap()
    }

    fn accepts(&self, answer: &str) -> bool {
        match self.expected.as_str() {
            "safe" => matches!(answer, "safe" | "warned"),
            "not-safe" => matches!(answer, "violation" | "unknown"),
            "flagged" => matches!(answer, "violation" | "warned"),
            "not-passed" => matches!(answer, "violation" | "unknown" | "unreadable"),
            expected => expected == answer,
        }
    }
}

fn rows(kind: &str) -> Vec<Row> {
    let groups = std::fs::read_dir(root().join("tests/cases")).unwrap().map(|it| it.unwrap().path());
    let mut rows = Vec::new();
    for group in groups.filter(|it| it.is_dir()).sorted() {
        for line in std::fs::read_to_string(group.join("cases.tsv")).unwrap().lines() {
            let cells: Vec<&str> = line.split('\t').collect();
            rows.extend((cells[1] == kind).then(|| Row {
                folder: group.join(cells[0]),
                target: if cells[2] == "-" { String::new() } else { format!("--mcpu {}", cells[2]) },
                files: cells[3].split(',').map(String::from).collect(),
                expected: cells[4].into(),
            }));
        }
    }
    rows.retain(|row| !row.is_binary() || has("llvm-objdump-22"));
    assert!(!rows.is_empty());
    rows
}

fn assert_answers(kind: &str, answer: impl Fn(&Row) -> &'static str + Sync) {
    let describe = |row: &Row| {
        let answer = answer(row);
        (!row.accepts(answer))
            .then(|| format!("{} {:?}: {answer}, not {}", row.folder.display(), row.files, row.expected))
    };
    let wrong: Vec<String> = rows(kind).par_iter().filter_map(describe).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Whether the report on some file has an entry in a list.
fn lists(run: &Run, key: &str) -> bool {
    let mut reports = run.out.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    reports.any(|report| report[key].as_array().is_some_and(|it| !it.is_empty()))
}

fn verdict(command: &str, row: &Row) -> &'static str {
    let run = row.run(&format!("{command} --format json {}", row.files.join(" ")));
    let verdict = ["safe", "violation", "unreadable", "unknown"][run.code as usize];
    assert!(run.code == 2 || run.out.contains(&format!(r#""verdict":"{verdict}""#)), "{}", run.out);
    if verdict == "safe" && lists(&run, "warnings") { "warned" } else { verdict }
}

#[test]
fn check_gives_each_case_its_verdict() {
    assert_answers("check", |row| verdict("check", row));
}

#[test]
fn validate_gives_each_pair_its_verdict() {
    assert_answers("validate", |row| verdict("validate", row));
}

#[test]
fn needless_lists_something_in_just_the_loose_cases() {
    assert_answers("needless", |row| {
        if lists(&row.run(&format!("check --needless --format json {}", row.files[0])), "needless") {
            "needless"
        } else {
            "tight"
        }
    });
}

#[test]
fn opt_keeps_what_each_case_needs() {
    assert_answers("opt", |row| {
        let pattern = RegexBuilder::new(row.read(1).trim()).dot_matches_new_line(true).build().unwrap();
        let keeps = |only: &&str| {
            let run = row.run(&format!("opt {} -o - {only}", row.files[0]));
            matches!(run.code, 1..=3) || pattern.is_match(&run.out)
        };
        if ["", "--only waits"].iter().all(keeps) { "keeps" } else { "loses" }
    });
}

/// What `fix` writes for a row's file, if it writes something that is safe.
fn fixed(row: &Row, options: &str) -> Option<String> {
    let run = row.run(&format!("fix {options} {} -o -", row.files[0]));
    let scratch = Folder::with(&[("out", &run.out)]);
    (run.code == 0 && scratch.run(&format!("check {} out", row.target)).code == 0).then_some(run.out)
}

#[test]
fn fix_repairs_each_case_of_its_own() {
    assert_answers("fix", |row| fixed(row, "").map_or("refused", |_| "repaired"));
}

#[test]
fn fix_mends_what_compilers_got_wrong_and_leaves_the_rest_alone() {
    let is_compiled = |row: &&Row| ["history", "reports"].iter().any(|it| row.folder.parent().unwrap().ends_with(it));
    for row in rows("check").iter().filter(is_compiled) {
        let is_unchanged = fixed(row, "--keep-warnings").map(|text| text == row.read(0));
        assert_eq!(is_unchanged, Some(row.expected != "violation"), "{} {:?}", row.folder.display(), row.files);
    }
}

#[test]
fn no_doubtful_program_is_called_safe() {
    let run = |name: &str| {
        let mcpu = name.split('.').nth(1).unwrap();
        run_in(&root().join("tests/doubtful"), &format!("check --only counters,ordering --mcpu {mcpu} {name}"))
    };
    let names = std::fs::read_dir(root().join("tests/doubtful")).unwrap().map(|it| it.unwrap().file_name());
    let names: Vec<_> = names.map(|it| it.into_string().unwrap()).filter(|it| it.contains(".gfx")).collect();
    let wrong: Vec<_> = names.iter().filter(|name| ![1, 3].contains(&run(name).code)).collect();
    assert!(!names.is_empty() && wrong.is_empty(), "{wrong:?}");
}
