//! Runs the real compiler, validates each pass that matters, and checks the final code.
//!
//! A pass is guilty if its output does not refine its input or fails its own obligation. A fault of the final code that
//! no such pass has is followed back through llc's other passes, to the one after which it stays.

mod auditor;
mod blame;
mod change;

pub use auditor::{audit, audit_within, complete_flags};
pub use change::{Change, Slowdown, compare};

use crate::llvm::llc::Failure;
use serde::Serialize;
use std::sync::Arc;
use std::time::Duration;
use waitless_ir::Module;
use waitless_verify::validate::{Pass, Validation};
use waitless_verify::{Report, Verdict};

/// How much of llc's pipeline runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    /// All of it.
    #[default]
    Whole,
    /// As far as this flag, such as `-stop-after=greedy`, lets it.
    Until(String),
    /// Only these passes, as with `-run-pass`.
    Passes(Vec<String>),
}

impl Extent {
    /// The flag that says so.
    pub fn flag(&self) -> Option<String> {
        match self {
            Extent::Whole => None,
            Extent::Until(flag) => Some(flag.clone()),
            Extent::Passes(passes) => Some(format!("-run-pass={}", passes.join(","))),
        }
    }
}

/// What an audit covers.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// How much of the pipeline runs.
    pub extent: Extent,
    /// The passes to validate beside [`Pass::ALL`].
    pub more_passes: Vec<Pass>,
    /// Whether to leave out what the input is to blame for, and the rules of passes that do not run.
    pub only_compiler: bool,
}

/// One pass, validated.
pub struct PassAudit {
    /// The pass.
    pub pass: Pass,
    /// Its name, with a number if it has run before, as `-stop-after` takes it.
    pub name: String,
    /// Its input and its output.
    pub modules: [Arc<Module>; 2],
    /// What is known of each function.
    pub functions: Vec<Validation>,
}

/// The final code in one of its forms, checked.
pub struct FinalAudit {
    /// The assembly, or the last MIR, which still shows atomic and volatile accesses.
    pub module: Arc<Module>,
    /// What is known of each function.
    pub functions: Vec<Report>,
}

/// A pass, and a rule that it breaks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
pub struct Blame {
    /// The pass; none if the input already lacks what no pass supplies, such as a fence or a wait in inline assembly.
    pub pass: Option<String>,
    /// The rule.
    pub rule: String,
    /// The function.
    pub function: String,
}

/// All that an audit finds.
#[derive(Default)]
pub struct Audit {
    /// The passes that this llc runs, in their order.
    pub passes: Vec<PassAudit>,
    /// The final code.
    pub finals: Vec<FinalAudit>,
    /// Who is at fault, the earliest pass first.
    pub blames: Vec<Blame>,
    /// The first run of llc that failed.
    pub failure: Option<Failure>,
    /// Whether llc stops before there is final code.
    pub is_partial: bool,
    /// How long one whole compile takes.
    pub compile: Duration,
    /// How long all runs of llc take.
    pub in_llc: Duration,
    /// How long all else takes.
    pub outside_llc: Duration,
}

impl PassAudit {
    /// The gravest verdict of its functions.
    pub fn verdict(&self) -> Verdict {
        self.functions.iter().map(|it| it.verdict).max().unwrap_or(Verdict::Safe)
    }
}

impl Audit {
    /// The verdict on the final code, if there is any.
    pub fn final_verdict(&self) -> Option<Verdict> {
        self.finals.iter().flat_map(|it| &it.functions).map(|it| it.verdict).max()
    }

    /// The gravest verdict of all.
    pub fn verdict(&self) -> Verdict {
        let is_empty = if self.is_partial { self.passes.is_empty() } else { self.finals.is_empty() };
        let open = (self.failure.is_some() || is_empty).then_some(Verdict::Unknown);
        let blamed = (!self.blames.is_empty()).then_some(Verdict::Violation);
        let verdicts = self.passes.iter().map(PassAudit::verdict).chain(self.final_verdict());
        verdicts.chain(open).chain(blamed).max().unwrap_or(Verdict::Unknown)
    }

    /// Why its verdict is open, where it is.
    pub fn open_questions(&self) -> Vec<String> {
        let of_passes = self.passes.iter().flat_map(|it| &it.functions).flat_map(|it| &it.unknowns);
        let of_finals = self.finals.iter().flat_map(|it| &it.functions).flat_map(|it| &it.unknowns);
        let reasons = of_passes.chain(of_finals).map(|it| it.reason.clone());
        itertools::Itertools::unique(self.failure.iter().map(Failure::to_string).chain(reasons)).collect()
    }

    /// The earliest pass that is at fault.
    pub fn guilty(&self) -> Option<&str> {
        self.blames.iter().find_map(|it| it.pass.as_deref())
    }
}
