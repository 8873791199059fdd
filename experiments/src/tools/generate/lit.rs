//! The files of a suite: lit tests, their configuration, and the same cases for other checkers.
//!
//! lit expects failure of whole files, so the functions that a compiler fails get one file for each cause. One
//! failure then hides no other test, and a fix makes whole files pass.

use super::case::{Case, Demand, Test};
use super::cause::{self, Cause};
use super::exact;
use super::merges::{self, MERGES};
use super::program::MARK;
use super::trial::{self, Outcome, body};
use crate::llvm::flags::{features, llc_arguments};
use crate::llvm::lit::{comment, word};
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use waitless_ir::spec::Level;
use waitless_ir::{Result, Rules, Spec, Target, Tools};

/// The version of `cases.json`.
const FORMAT: u32 = 1;

const CONFIGURATION: &str = r#"# `lit -Dllc=PROGRAM` tests another compiler, and `lit -Dpasses=none` runs the tests without the passes under test.
import os, re, shlex, tempfile
import lit.formats

config.name = "waitless"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mir"]
config.excludes = ["checker"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = tempfile.mkdtemp()

def literal(text):
    """One word of a RUN line, in which neither the shell nor lit sees anything to expand."""
    return "".join(shlex.quote(part) + "''" for part in re.split("(?<=%)", text)).replace("\\", "\\\\")

config.substitutions.append((r"(?<=\| )FileCheck(?= )", literal(FILECHECK)))
if "passes" in lit_config.params:
    config.substitutions.append((r"(?<=-run-pass=)\S+", literal(lit_config.params["passes"])))
config.substitutions.append((r"\bllc(?= -mtriple)", literal(lit_config.params.get("llc", LLC))))
"#;

/// The tests of one rule and target that ask for the same.
struct Group {
    rule: String,
    target: Target,
    demand: Demand,
    heading: String,
    arguments: Vec<String>,
    /// Why a compiler may fail them.
    reason: String,
    tests: Vec<Test>,
}

/// Functions that the compiler fails, and that are marked as expected failures.
#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    /// The rule that they are about.
    pub rule: String,
    /// Their target.
    pub target: String,
    /// What they ask of the compiler.
    pub demand: Demand,
    /// Their names.
    pub functions: Vec<String>,
    /// A name for what they have in common.
    pub cause: String,
    /// What the failure means.
    pub reason: String,
    /// Their file.
    pub test: PathBuf,
}

/// What the FileCheck lines of a test are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checks {
    /// Patterns for what the rule needs.
    #[default]
    Patterns,
    /// The compiler's whole output, wherever that meets the patterns.
    Exact,
}

/// The compiler that a suite is tried on.
#[derive(Clone, Copy, Debug)]
pub struct Compiler<'c> {
    /// Its llc.
    pub program: &'c Path,
    /// What becomes of the tests that it passes.
    pub checks: Checks,
}

/// The content of a directory that `lit` can run.
pub struct Suite {
    /// Each file's path within the directory, and its text.
    pub files: BTreeMap<PathBuf, String>,
    /// How many functions the lit tests hold.
    pub functions: usize,
    /// What the compiler fails, if one was named.
    pub failures: Vec<Failure>,
}

fn target_word(target: &Target) -> String {
    word(&target.to_string().replace(':', "-").replace('+', ""))
}

impl Group {
    fn new(rules: &Rules, rule: &str, demand: Demand, tests: Vec<Test>) -> Group {
        let (target, facts) = (rules.target.clone(), rules.rules.iter().find(|it| it.name == rule));
        let arguments = llc_arguments(&target, facts.map(|it| it.family).as_slice());
        let reason = match (facts, demand) {
            (Some(facts), Demand::Safety) if facts.level != Level::Error => {
                format!("The compiler does not apply this rule, which is only a warning ({}).", facts.source)
            }
            (Some(_), Demand::Safety) => "The compiler adds less than the rule needs.".to_owned(),
            (Some(_), _) => "The compiler adds more than the spec needs.".to_owned(),
            (None, Demand::Safety) => "The compiler merges accesses that must stay apart.".to_owned(),
            (None, _) => "The compiler misses a merge.".to_owned(),
        };
        let heading = facts.map_or("Two accesses may become one only if nothing can tell.".to_owned(), |it| {
            format!("{} Source: {}.", it.about, it.source)
        });
        Group { rule: rule.to_owned(), target, demand, heading, arguments, reason, tests }
    }

    fn path(&self, suffix: &str) -> PathBuf {
        let kind = if self.demand == Demand::Safety { "safety" } else { "tightness" };
        Path::new(kind).join(word(&self.rule)).join(format!("{}{suffix}.mir", target_word(&self.target)))
    }

    fn text(&self, tests: &[&Test], failure: Option<&str>) -> String {
        let run = format!("# RUN: llc {} -o - %s | FileCheck %s\n", self.arguments.join(" "));
        let failure = failure.map_or(String::new(), |reason| format!("# XFAIL: *\n{}", comment("#", reason)));
        format!("{run}{failure}\n{}{}", comment("#", &self.heading), body(tests))
    }
}

fn test_of(case: &Case, rules: &Rules) -> Test {
    let checks = [vec![format!("CHECK-LABEL: name: {}{{{{$}}}}", case.name)], case.checks.clone()].concat();
    let (definition, function) =
        (case.program.definition(&case.name, rules), case.program.function(&case.name, &checks, rules));
    Test {
        name: case.name.clone(),
        about: case.about.clone(),
        topic: case.topic.clone(),
        demand: case.demand,
        definition,
        function,
    }
}

impl Suite {
    /// The suite of these cases, and of the merges on `merged`. With `llc`, what that fails is an expected failure.
    pub fn new(spec: &Spec, cases: &[Case], merged: &[Target], llc: Option<Compiler>, tools: &Tools) -> Result<Suite> {
        let mut groups = Vec::new();
        let mut add = |rules: &Rules, rule: &str, tests: Vec<Test>| {
            for demand in [Demand::Safety, Demand::Tightness] {
                let tests = tests.iter().filter(|test| test.demand == demand).cloned().collect_vec();
                groups.extend((!tests.is_empty()).then(|| Group::new(rules, rule, demand, tests)));
            }
        };
        for chunk in cases.chunk_by(|left, right| (&left.rule, &left.target) == (&right.rule, &right.target)) {
            let rules = spec.rules(&chunk[0].target)?;
            add(&rules, &chunk[0].rule, chunk.iter().map(|case| test_of(case, &rules)).collect());
        }
        for target in merged {
            let rules = spec.rules(target)?;
            add(&rules, MERGES, merges::tests(&rules)?);
        }
        let trials = groups.iter().map(|it| (&it.arguments[..], &it.tests[..])).collect_vec();
        let outcomes = llc.map(|llc| trial::outcomes(&trials, llc.program, tools)).transpose()?.unwrap_or_default();
        let functions = groups.iter().map(|it| it.tests.len()).sum();
        let mut suite = Suite { files: BTreeMap::new(), functions, failures: Vec::new() };
        for (at, group) in groups.iter().enumerate() {
            suite.add(group, outcomes.get(at).map_or(&[], |it| it), llc.map(|it| it.checks).unwrap_or_default());
        }
        suite.add_for_checkers(cases);
        suite.files.insert("suite.json".into(), format!("{}\n", suite.summary(&groups, cases)));
        let program = |name: &str, given: Option<&Path>| {
            let found = given.map(Path::to_owned).or(tools.find(name).ok());
            json!(found.map_or(name.into(), |it| it.display().to_string()))
        };
        let programs = format!(
            "LLC = {}\nFILECHECK = {}\n\n",
            program("llc", llc.map(|it| it.program)),
            program("FileCheck", None)
        );
        suite.files.insert("lit.cfg.py".into(), programs + CONFIGURATION);
        Ok(suite)
    }

    /// Adds the files of a group. There is an outcome for each of its tests, or for none.
    fn add(&mut self, group: &Group, outcomes: &[Outcome], checks: Checks) {
        let (mut passing, mut failing) = (Vec::new(), BTreeMap::<Cause, Vec<&Test>>::new());
        let mut causes = cause::causes(&group.tests, outcomes).into_iter();
        for (at, test) in group.tests.iter().enumerate() {
            match (causes.next().flatten(), outcomes.get(at)) {
                (Some(cause), _) => failing.entry(cause).or_default().push(test),
                (_, Some(Outcome::Passes(output))) if checks == Checks::Exact => {
                    passing.push(exact::test(test, output))
                }
                _ => passing.push(test.clone()),
            }
        }
        if !passing.is_empty() {
            self.files.insert(group.path(""), group.text(&passing.iter().collect_vec(), None));
        }
        for (cause, tests) in failing {
            let (test, reason) = (group.path(&format!(".{}.xfail", cause.name)), cause.explaining(&group.reason));
            self.files.insert(test.clone(), group.text(&tests, Some(&reason)));
            let (rule, target) = (group.rule.clone(), group.target.to_string());
            let functions = tests.iter().map(|test| test.name.clone()).collect();
            self.failures.push(Failure {
                rule,
                target,
                demand: group.demand,
                functions,
                cause: cause.name,
                reason,
                test,
            });
        }
    }

    /// The failures of safety tests, by their rule and reason.
    pub fn safety_failures(&self) -> impl Iterator<Item = ((&String, &String), Vec<&Failure>)> {
        let unsafe_ones = self.failures.iter().filter(|it| it.demand == Demand::Safety);
        BTreeMap::from_iter(unsafe_ones.into_group_map_by(|it| (&it.rule, &it.reason))).into_iter()
    }

    /// The figures of the suite, and for each rule the safety tests that the compiler fails.
    fn summary(&self, groups: &[Group], cases: &[Case]) -> serde_json::Value {
        let figures = |demand: Demand, folder: &str| {
            let (groups, failures) =
                (groups.iter().filter(|it| it.demand == demand), self.failures.iter().filter(|it| it.demand == demand));
            json!({
                "files": self.files.keys().filter(|path| path.starts_with(folder)).count(),
                "functions": groups.map(|it| it.tests.len()).sum::<usize>(),
                "failing_files": failures.clone().count(),
                "failing_functions": failures.map(|it| it.functions.len()).sum::<usize>(),
            })
        };
        let failures = self.safety_failures().map(|((rule, reason), own)| {
            let functions = own.iter().flat_map(|it| &it.functions).sorted().dedup().collect_vec();
            json!({ "rule": rule, "reason": reason, "targets": own.iter().map(|it| &it.target).collect_vec(), "functions": functions })
        });
        json!({
            "format": FORMAT, "rules": cases.iter().map(|it| &it.rule).unique().count(),
            "processors": groups.iter().map(|it| it.target.processor().name).unique().count(), "cases": cases.len(),
            "safety": figures(Demand::Safety, "safety"), "tightness": figures(Demand::Tightness, "tightness"),
            "failing_safety_tests": failures.collect_vec(),
        })
    }

    /// One file for each case, and a table of them all.
    fn add_for_checkers(&mut self, cases: &[Case]) {
        let mut rows = Vec::new();
        for case in cases {
            let name = format!("{}.{}", case.name, case.extension);
            let path = Path::new("checker").join(word(&case.rule)).join(target_word(&case.target)).join(name);
            let (breaks, sigil) = (case.demand == Demand::Safety, if case.extension == "s" { ";" } else { "#" });
            let does = if breaks { "breaks" } else { "keeps" };
            let Case { target, rule, verdict, about, .. } = case;
            let heading = format!("On {target} this {does} {rule}, and its verdict is {verdict}. {}", about.join(" "));
            let text = comment(sigil, &heading) + &case.text;
            let line = text.lines().position(|line| line.contains(MARK) && !line.starts_with(sigil)).map(|at| at + 1);
            rows.push(json!({
                "file": path, "mcpu": case.target.processor().name, "mattr": features(&case.target), "rule": case.rule,
                "breaks": breaks, "line": line, "verdict": case.verdict,
            }));
            self.files.insert(path, text);
        }
        let table = json!({ "format": FORMAT, "cases": rows, "expected_failures": self.failures });
        self.files.insert("cases.json".into(), format!("{table:#}\n"));
    }
}
