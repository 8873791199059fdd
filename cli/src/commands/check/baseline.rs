//! Findings that a team has accepted: the JSON of an earlier run.
//!
//! A finding is known by its file, function, rule and instruction, and not by its line, so that it stays accepted
//! when code above it changes. Each entry accepts one finding. The verdict never changes, only the exit status.

use super::result::{FORMAT, FileResult, Placed};
use crate::status::Status;
use anyhow::{Context as _, ensure};
use itertools::Itertools;
use serde::Deserialize;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

#[derive(Deserialize)]
struct Entry {
    function: String,
    /// Open questions have none.
    #[serde(default)]
    rule: String,
    text: String,
}

#[derive(Deserialize)]
struct StoredFunction {
    name: String,
    omitted: usize,
}

#[derive(Deserialize)]
struct Stored {
    format: u32,
    file: String,
    functions: Vec<StoredFunction>,
    findings: Vec<Entry>,
    warnings: Vec<Entry>,
    unknowns: Vec<Entry>,
}

type Key = [String; 3];

fn key(function: &str, rule: &str, text: &str) -> Key {
    let code = text.split(';').next().and_then(|it| it.split("//").next()).unwrap_or_default();
    [function.into(), rule.into(), code.split_whitespace().join(" ").to_lowercase()]
}

/// Stands for the findings of a function that are only counted.
fn unlisted(function: &str) -> Key {
    key(function, "(not listed)", "")
}

/// A path without `./`, which one run may have and another not.
fn plain(path: &str) -> PathBuf {
    Path::new(path).components().filter(|it| *it != Component::CurDir).collect()
}

/// For each file, how often each finding is accepted.
#[derive(Default)]
pub struct Baseline(HashMap<PathBuf, HashMap<Key, usize>>);

impl Baseline {
    pub fn read(path: &Path) -> anyhow::Result<Baseline> {
        let bytes = crate::inputs::read(path)?;
        let (text, mut baseline) = (String::from_utf8_lossy(&bytes), Baseline::default());
        for stored in serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter::<Stored>() {
            let stored =
                stored.with_context(|| format!("{}: this is not what `check --format json` prints", path.display()))?;
            ensure!(
                stored.format == FORMAT,
                "{}: this is format {}, and this release reads format {FORMAT}",
                path.display(),
                stored.format
            );
            let entries = stored.findings.iter().chain(&stored.warnings).chain(&stored.unknowns);
            let mut counts = entries.counts_by(|it| key(&it.function, &it.rule, &it.text));
            stored.functions.iter().for_each(|it| *counts.entry(unlisted(&it.name)).or_default() += it.omitted);
            baseline.0.insert(plain(&stored.file), counts);
        }
        Ok(baseline)
    }

    /// Marks what is accepted, and returns the status of the rest.
    pub fn apply(&self, result: &mut FileResult) -> Status {
        fn accept<T>(items: &mut [Placed<T>], left: &mut HashMap<Key, usize>, names: fn(&T) -> (&str, &str)) -> usize {
            for placed in &mut *items {
                let (function, rule) = names(&placed.item);
                let count = left.get_mut(&key(function, rule, &placed.text)).filter(|count| **count > 0);
                placed.accepted = count.map(|count| *count -= 1).is_some();
            }
            items.iter().filter(|it| it.accepted).count()
        }
        let mut left = self.0.get(&plain(&result.file)).cloned().unwrap_or_default();
        let findings = accept(&mut result.findings, &mut left, |it| (&it.function, &it.rule));
        let unknowns = accept(&mut result.unknowns, &mut left, |it| (&it.function, ""));
        accept(&mut result.warnings, &mut left, |it| (&it.function, &it.rule));
        result.accepted = findings + unknowns;
        let violations = result.functions.iter().filter(|it| it.verdict == waitless_verify::Verdict::Violation);
        let omitted = violations.map(|it| (unlisted(&it.name), it.omitted)).into_grouping_map().sum();
        let has_unlisted = omitted.iter().any(|(key, count)| count > left.get(key).unwrap_or(&0));
        match (findings < result.findings.len() || has_unlisted, unknowns < result.unknowns.len()) {
            (true, _) => Status::Violation,
            (_, true) => Status::Unknown,
            _ => Status::Safe,
        }
    }
}
