//! The tables of `tests/cases`: output of faulty and fixed LLVM releases, and kernels from bug reports.

use crate::support::{Folder, root, run_in};

/// Each row of a kind, as its folder, target, files and expected result.
fn rows(kind: &str) -> Vec<(std::path::PathBuf, String, String, String)> {
    let mut rows = Vec::new();
    for group in ["history", "reports"].map(|name| root().join("tests/cases").join(name)) {
        for line in std::fs::read_to_string(group.join("cases.tsv")).unwrap().lines() {
            let cells: Vec<&str> = line.split('\t').collect();
            if cells[1] == kind {
                rows.push((group.join(cells[0]), cells[2].into(), cells[3].replace(',', " "), cells[4].into()));
            }
        }
    }
    assert!(!rows.is_empty());
    rows
}

fn assert_verdicts(command: &str) {
    for (folder, target, files, expected) in rows(command) {
        let run = run_in(&folder, &format!("{command} --format json --mcpu {target} {files}"));
        let code = i32::from(expected == "violation");
        assert_eq!((&run.json()["verdict"], run.code), (&expected.into(), code), "{} {files}", folder.display());
    }
}

#[test]
fn check_gives_each_case_its_verdict() {
    assert_verdicts("check");
}

#[test]
fn validate_gives_each_pair_its_verdict() {
    assert_verdicts("validate");
}

#[test]
fn needless_lists_something_in_just_the_loose_cases() {
    for (folder, target, file, expected) in rows("needless") {
        let listed = run_in(&folder, &format!("check --needless --format json --mcpu {target} {file}")).json();
        assert_eq!(
            listed["needless"].as_array().unwrap().is_empty(),
            expected == "tight",
            "{} {file}",
            folder.display()
        );
    }
}

#[test]
fn fix_mends_each_faulty_case_and_leaves_the_others_alone() {
    let scratch = Folder::with(&[]);
    for (folder, target, file, expected) in rows("check") {
        let text = std::fs::read_to_string(folder.join(&file)).unwrap();
        scratch.write("in", &text);
        let run = scratch.run(&format!("fix --mcpu {target} in -o out"));
        assert_eq!(run.code, 0, "{} {file}: {}{}", folder.display(), run.out, run.err);
        assert_eq!(scratch.read("out") == text, expected == "safe", "{} {file}", folder.display());
        assert_eq!(scratch.run(&format!("check --mcpu {target} out")).code, 0, "{} {file}", folder.display());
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
