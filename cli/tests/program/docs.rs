//! The manual says what the program does.

use crate::support::{Folder, root, run_in};

#[test]
fn the_rule_reference_is_current() {
    let stored = std::fs::read_to_string(root().join("docs/rules.md")).unwrap();
    assert!(stored == run_in(root(), "rules --markdown").out, "run: waitless rules --markdown > docs/rules.md");
}

#[test]
fn the_measurements_are_those_that_were_recorded() {
    let stored = std::fs::read_to_string(root().join("docs/measurements.md")).unwrap();
    let command = "experiment page --input papers/results";
    let run = run_in(root(), command);
    assert!(stored == run.out, "run: waitless {command} > docs/measurements.md\n{}", run.err);
}

#[test]
fn the_readme_repeats_the_summary_of_the_measurements() {
    let section = |page: &str, heading: &str| -> Vec<String> {
        let text = std::fs::read_to_string(root().join(page)).unwrap();
        let lines = text.lines().skip_while(|&line| line != heading).skip(1);
        let lines = lines.take_while(|line| !line.starts_with('#'));
        lines.filter(|line| line.starts_with("- ") || line.starts_with("  ")).map(str::to_owned).collect()
    };
    let summary = section("docs/measurements.md", "## Summary");
    assert!(!summary.is_empty());
    assert_eq!(section("README.md", "## Figures"), summary);
}

/// Runs each `$ waitless ...` line of the README and the docs on a copy of `examples/`. What the page shows below it
/// must be in the output, line by line, but for `...`.
#[test]
fn the_documented_commands_print_what_is_shown() {
    let folder = Folder::with(&[]);
    for example in std::fs::read_dir(root().join("examples")).unwrap().map(Result::unwrap) {
        folder.write(
            &format!("examples/{}", example.file_name().display()),
            &std::fs::read_to_string(example.path()).unwrap(),
        );
    }
    let pages =
        std::fs::read_dir(root().join("docs")).unwrap().map(|it| it.unwrap().path()).chain([root().join("README.md")]);
    let mut count = 0;
    for page in pages.filter(|it| it.extension().is_some_and(|it| it == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text.split("```console\n").skip(1).map(|rest| format!("\n{}", rest.split("```").next().unwrap()));
        for block in blocks {
            for (command, shown) in
                block.split("\n$ waitless ").skip(1).map(|it| it.split_once('\n').unwrap_or((it, "")))
            {
                let run = folder.run(command);
                assert_ne!(run.code, 2, "{}: {command}: {}", page.display(), run.err);
                for line in shown.lines().map(str::trim).filter(|&line| line != "...") {
                    assert!(run.out.contains(line), "{}: {command}: no `{line}` in\n{}", page.display(), run.out);
                }
                count += 1;
            }
        }
    }
    assert!(count > 0);
}
