//! Tells the files of a suite that was written before output folders had a ledger.

use super::merges::MERGES;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use waitless_ir::Processor;

#[derive(Deserialize)]
struct Table {
    cases: Vec<Case>,
    expected_failures: Vec<Failure>,
}

#[derive(Deserialize)]
struct Case {
    /// `checker/RULE/TARGET/NAME`.
    file: PathBuf,
}

#[derive(Deserialize)]
struct Failure {
    test: PathBuf,
}

/// The paths that the tests of a suite with this `cases.json` can have; none if it is no such table.
pub fn paths(table: &[u8]) -> Option<BTreeSet<PathBuf>> {
    let Table { cases, expected_failures } = serde_json::from_slice(table).ok()?;
    let tested = cases.iter().filter_map(|it| it.file.to_str()?.split('/').skip(1).next_tuple::<(_, _)>());
    let tested: BTreeSet<(&str, &str)> = tested.collect();
    let targets = tested.iter().map(|&(_, target)| target).chain(Processor::all().iter().map(|it| it.name));
    let groups = tested.iter().copied().chain(targets.map(|target| (MERGES, target)));
    let test = |((rule, target), kind)| PathBuf::from(format!("{kind}/{rule}/{target}.mir"));
    let tests = groups.cartesian_product(["safety", "tightness"]).map(test).collect_vec();
    let listed = cases.into_iter().map(|it| it.file).chain(expected_failures.into_iter().map(|it| it.test));
    let is_inside = |path: &PathBuf| path.components().all(|it| matches!(it, Component::Normal(_)));
    Some(listed.chain(tests).filter(is_inside).collect())
}

/// Whether a file has what such a suite holds under its path.
pub fn looks_generated(path: &Path, bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    match path.to_str() {
        Some("cases.json") => paths(bytes).is_some(),
        Some("suite.json") => text.contains("\"failing_safety_tests\":"),
        Some("lit.cfg.py") => text.contains("config.name = \"waitless\""),
        _ if path.starts_with("checker") => text.get(1..).is_some_and(|it| it.starts_with(" On gfx")),
        _ => text.starts_with("# RUN: llc -mtriple=amdgcn "),
    }
}
