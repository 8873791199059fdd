//! What `check` has found in one input, as its JSON has it.

use super::savings::Saving;
use crate::render;
use crate::status::Status;
use itertools::Itertools;
use serde::Serialize;
use std::fmt::Write;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Format as Language, Source};
use waitless_verify::{Finding, Verdict};

/// The version of the JSON, which users store as a baseline.
pub const FORMAT: u32 = 1;
/// How many open questions the text shows of one file.
const MOST_SHOWN: usize = 100;

/// Something about a line, with what locates it in a code object.
#[derive(Serialize)]
pub struct Placed<T> {
    #[serde(flatten)]
    pub item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    pub text: String,
    /// Whether a baseline accepts it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub accepted: bool,
    /// How the text format shows it.
    #[serde(skip)]
    pub shown: String,
}

impl<T> Placed<T> {
    pub fn new(item: T, line: u32, source: &Source, shown: String) -> Self {
        let object = (source.format == Language::Object).then(|| source.name.clone());
        let text = source.line(line).trim().to_owned();
        Placed { item, object, address: source.address(line), text, accepted: false, shown }
    }
}

#[derive(Serialize)]
pub struct Undecided {
    pub function: String,
    pub line: u32,
    pub reason: String,
}

#[derive(Serialize)]
pub struct FunctionResult {
    pub name: String,
    pub verdict: Verdict,
    pub target: String,
    pub assumptions: Vec<String>,
    pub omitted: usize,
    pub certified: bool,
    pub trusted: std::collections::BTreeSet<waitless_verify::Trusted>,
}

/// All that is known of one input.
#[derive(Default, Serialize)]
pub struct FileResult {
    pub format: u32,
    pub file: String,
    pub verdict: Option<Status>,
    pub checked: Vec<RuleFamily>,
    pub certified: bool,
    pub instructions: usize,
    pub functions: Vec<FunctionResult>,
    pub findings: Vec<Placed<Finding>>,
    pub warnings: Vec<Placed<Finding>>,
    pub unknowns: Vec<Placed<Undecided>>,
    pub needless: Vec<Placed<Saving>>,
    pub errors: Vec<String>,
    /// The targets of the code that does not run on the user's processor.
    pub left_out: Vec<String>,
    /// How many of the findings and open questions a baseline accepts.
    pub accepted: usize,
}

impl FileResult {
    pub fn failed(error: impl std::fmt::Display) -> FileResult {
        FileResult { errors: vec![format!("{error:#}")], ..FileResult::default() }
    }

    pub fn and(mut self, other: FileResult) -> FileResult {
        self.instructions += other.instructions;
        self.functions.extend(other.functions);
        self.findings.extend(other.findings);
        self.warnings.extend(other.warnings);
        self.unknowns.extend(other.unknowns);
        self.needless.extend(other.needless);
        self.errors.extend(other.errors);
        self
    }

    /// The result for people: what has not been accepted, and then a summary.
    pub fn text(&self, status: Status) -> String {
        fn shown<T>(items: &[Placed<T>]) -> impl Iterator<Item = &str> {
            items.iter().filter(|it| !it.accepted).map(|it| it.shown.as_str())
        }
        let all = shown(&self.findings)
            .chain(shown(&self.warnings))
            .chain(shown(&self.unknowns).take(MOST_SHOWN))
            .chain(shown(&self.needless));
        all.collect::<String>() + &self.summary(status)
    }

    fn summary(&self, status: Status) -> String {
        if self.functions.is_empty() {
            return String::new();
        }
        let counted = [
            (self.findings.len(), "violation"),
            (self.warnings.len(), "warning"),
            (self.unknowns.len(), "open question"),
            (self.needless.len(), "needless instruction"),
        ];
        let sizes = [(self.functions.len(), "function"), (self.instructions, "instruction")];
        let counts = counted.into_iter().filter(|&(count, _)| count > 0).chain(sizes);
        let counts = counts.map(|(count, noun)| render::count(count, noun)).join(", ");
        let targets = self.functions.iter().map(|it| &it.target).unique().join(", ");
        let mut text = format!("{}: {} ({counts}; {targets})\n", self.file, format!("{status:?}").to_lowercase());
        text += &render::unchecked(&self.checked);
        if !self.left_out.is_empty() {
            _ = writeln!(text, "  {}", crate::inputs::left_out(&self.left_out));
        }
        if !self.certified && status == Status::Safe {
            text += "  not certified: z3 has not checked the invariants\n";
        }
        if self.accepted > 0 {
            _ = writeln!(text, "  accepted by the baseline: {}", self.accepted);
        }
        if self.unknowns.iter().filter(|it| !it.accepted).count() > MOST_SHOWN {
            _ = writeln!(text, "  only the first {MOST_SHOWN} open questions are shown; --format json has all");
        }
        for function in self.functions.iter().filter(|it| it.omitted > 0) {
            _ = writeln!(text, "  not listed: up to {} more findings in {}", function.omitted, function.name);
        }
        for assumption in self.functions.iter().flat_map(|it| &it.assumptions).unique() {
            let those = self.functions.iter().filter(|it| it.assumptions.contains(assumption)).collect_vec();
            let whom = if let [one] = those[..] { one.name.clone() } else { render::count(those.len(), "function") };
            _ = writeln!(text, "  assumed of {whom}: {assumption}");
        }
        text
    }
}
