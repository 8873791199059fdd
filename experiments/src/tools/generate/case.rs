//! What is generated: cases for checkers and compilers, and functions of lit tests.

use super::cause::Topic;
use super::program::Program;
use serde::Serialize;
use waitless_ir::Target;
use waitless_verify::Verdict;

/// What a case asks of a compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Demand {
    /// The program breaks the rule, and the compiler must mend it.
    Safety,
    /// The program keeps the rule, and the compiler should add nothing.
    Tightness,
    /// The program keeps the rule, and serves checkers only.
    Nothing,
}

/// One small program, and what is expected of it.
#[derive(Clone, Debug)]
pub struct Case {
    /// The rule that it is about.
    pub rule: String,
    /// The processor and features that it is for.
    pub target: Target,
    /// The name of its function, which no other case of this rule and target has.
    pub name: String,
    /// What it shows, in sentences.
    pub about: Vec<String>,
    /// What it asks of a compiler.
    pub demand: Demand,
    /// The verdict of a check of all rules. A program that breaks only a warning is safe.
    pub verdict: Verdict,
    /// Its text for a checker: assembly, or MIR where assembly cannot say it.
    pub text: String,
    /// The extension of a file with that text.
    pub extension: &'static str,
    pub(super) topic: Topic,
    pub(super) program: Program,
    pub(super) checks: Vec<String>,
}

/// One function of a lit test.
#[derive(Clone)]
pub(super) struct Test {
    pub name: String,
    pub about: Vec<String>,
    pub topic: Topic,
    pub demand: Demand,
    pub definition: Option<String>,
    pub function: String,
}
