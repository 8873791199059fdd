//! What a validation finds.

use crate::Verdict;
use serde::{Deserialize, Serialize};
use waitless_ir::{Function, Remark};

/// One part of a state in which the programs differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// What has the value, in words.
    pub name: String,
    /// The value.
    pub value: u32,
}

/// A way in which AFTER does not refine BEFORE.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// What is broken: `value-differs`, `address-differs` and so on, or the name of a rule of the spec.
    pub rule: String,
    /// The function's name.
    pub function: String,
    /// The line of AFTER at which it shows.
    pub line: u32,
    /// What goes wrong, in a sentence.
    pub message: String,
    /// The lines of BEFORE that play a part.
    pub before: Vec<u32>,
    /// The lines of AFTER that play a part.
    pub after: Vec<u32>,
    /// Values with which the programs differ. It is empty if any will do.
    pub state: Vec<Assignment>,
}

impl Difference {
    pub(super) fn new(rule: &str, message: String, before: &[u32], after: &[u32]) -> Difference {
        let (rule, line) = (rule.to_owned(), after.last().copied().unwrap_or(0));
        let (before, after) = (before.into(), after.into());
        Difference { rule, function: String::new(), line, message, before, after, state: Vec::new() }
    }
}

/// The stretch of AFTER that lies where an instruction of BEFORE stood: between the same two effects.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    /// The instruction of BEFORE.
    pub inst: usize,
    /// The instructions of AFTER, in the order in which they run.
    pub between: Vec<usize>,
    /// The block of AFTER in which it ends.
    pub block: usize,
    /// The index of the instruction after it.
    pub end: usize,
}

/// The line of an instruction, or of the last one if there is no such instruction.
pub(super) fn line_near(function: &Function, at: usize) -> u32 {
    function.insts.get(at).or(function.insts.last()).map_or(function.line, |it| it.line)
}

/// What the steps of a validation add to.
#[derive(Default)]
pub(super) struct Findings {
    pub differences: Vec<Difference>,
    pub unknowns: Vec<Remark>,
    pub assumptions: Vec<String>,
    pub pairs: Vec<(usize, usize)>,
    pub obligations: usize,
    pub queries: usize,
    /// The fences of BEFORE that AFTER no longer has.
    pub fences: Vec<Stretch>,
    /// The waits of BEFORE.
    pub waits: Vec<Stretch>,
    /// Whether AFTER has cache operations or cache bits that BEFORE lacks.
    pub controls_caches: bool,
    /// For each side and instruction, a fingerprint of its operation and of the values that it reads; 0 if it never runs.
    pub fingerprints: [Vec<u32>; 2],
}

impl Findings {
    pub fn undecided(&mut self, line: u32, reason: impl Into<String>) {
        self.unknowns.push(Remark { line, reason: reason.into() });
    }

    pub fn differ(&mut self, rule: &str, message: impl Into<String>, before: &[u32], after: &[u32]) {
        self.differences.push(Difference::new(rule, message.into(), before, after));
    }

    pub fn assume(&mut self, assumption: &str) {
        if !self.assumptions.iter().any(|it| it == assumption) {
            self.assumptions.push(assumption.to_owned());
        }
    }
}

/// What is known of whether one function refines another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Validation {
    /// The function's name.
    pub name: String,
    /// The verdict.
    pub verdict: Verdict,
    /// The violations.
    pub findings: Vec<Difference>,
    /// What could not be decided, with lines of AFTER.
    pub unknowns: Vec<Remark>,
    /// What the verdict rests on.
    pub assumptions: Vec<String>,
    /// How many operands of effects were compared.
    pub obligations: usize,
    /// How many comparisons needed z3.
    pub queries: usize,
    /// The instructions with an effect, each as its index in BEFORE and in AFTER. Merged ones share a partner.
    #[serde(skip)]
    pub pairs: Vec<(usize, usize)>,
}

impl Validation {
    pub(super) fn new(name: &str, outcome: Findings) -> Validation {
        let Findings { differences: mut findings, mut unknowns, assumptions, pairs, obligations, queries, .. } =
            outcome;
        findings.iter_mut().for_each(|it| it.function = name.to_owned());
        findings.dedup_by(|this, that| (&this.rule, this.line) == (&that.rule, that.line));
        unknowns.sort();
        unknowns.dedup();
        let verdict = Verdict::of(!findings.is_empty(), !unknowns.is_empty());
        Validation { name: name.to_owned(), verdict, findings, unknowns, assumptions, obligations, queries, pairs }
    }

    /// A proof that leaves something open after all.
    pub(super) fn doubted(self, line: u32, reason: &str) -> Validation {
        Validation { verdict: Verdict::Unknown, unknowns: vec![Remark { line, reason: reason.into() }], ..self }
    }
}
