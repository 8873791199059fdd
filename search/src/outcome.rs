//! What the search reports.

use crate::rewrite::Rewrite;
use serde::Serialize;
use waitless_ir::Remark;

/// A rewrite at a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Use {
    /// The rewrite.
    pub rewrite: Rewrite,
    /// The line of the input that it moves or drops, or before which it adds something.
    pub line: u32,
}

/// A change that the e-graph has led to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Its kind.
    pub rewrite: Rewrite,
    /// The lines of the input that it replaces.
    pub lines: Vec<u32>,
    /// What it would add to the cost of extraction to take back this change alone.
    pub gain: f64,
    /// The rules that lead from the input to it. None are needed where two terms are the same.
    pub rules: Vec<String>,
}

/// How good a region's result is known to be, for its likeliest entry and under its contract with the other regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "status", content = "reach")]
#[non_exhaustive]
pub enum Claim {
    /// No order that keeps the dependences scores less.
    Optimal,
    /// No order scores less in which units overtake fewer than this many places of the best order found.
    OptimalNearby(u8),
    /// No placement of waits scores less, in the order of the input.
    OptimalInPlace,
    /// No schedule scores less, of those that the rewrites which are switched on can reach.
    OptimalWithFewerRewrites,
    /// The search had to drop schedules that might have been better.
    OutOfEffort,
    /// The time limit was reached.
    OutOfTime,
    /// A schedule that scores less was found, but did not make the function faster.
    NoGainOverall,
    /// A schedule that scores less was found, but could not be proved.
    Unproved,
}

impl std::fmt::Display for Claim {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Claim::Optimal => f.write_str("optimal in any order"),
            Claim::OptimalNearby(reach) => write!(f, "optimal among the orders within {} places", reach - 1),
            Claim::OptimalInPlace => f.write_str("optimal in the given order"),
            Claim::OptimalWithFewerRewrites => f.write_str("optimal for the rewrites that are on"),
            Claim::OutOfEffort => f.write_str("stopped by --effort"),
            Claim::OutOfTime => f.write_str("stopped by the time limit"),
            Claim::NoGainOverall => f.write_str("kept, as its best schedule does not make the function faster"),
            Claim::Unproved => f.write_str("kept, as its best schedule could not be proved"),
        }
    }
}

/// One block, or part of a long one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RegionOutcome {
    /// Its first and last line in the input.
    pub lines: (u32, u32),
    /// How many instructions it had, waits and nops included.
    pub instructions: usize,
    /// Whether it is a whole block.
    pub is_whole_block: bool,
    /// Whether it lies across the cut between two other regions, and was searched after them.
    pub is_seam: bool,
    /// How often it is expected to run.
    pub runs: f64,
    /// The modelled cycles of one run from its likeliest entry, before its search.
    pub cycles_before: u32,
    /// The same after it.
    pub cycles_after: u32,
    /// No order that keeps its dependences takes less.
    pub lower_bound: u32,
    /// Whether the result is optimal, or why the search stopped.
    #[serde(flatten)]
    pub claim: Claim,
    /// How many states and steps its search came to hold.
    pub terms: usize,
    /// The rewrites behind its changes.
    pub rewrites: Vec<Use>,
}

/// What became of one function.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FunctionOutcome {
    /// Its name.
    pub name: String,
    /// Its modelled cycles in the input.
    pub cycles_before: f64,
    /// Its modelled cycles in the output.
    pub cycles_after: f64,
    /// No order of the instructions within their blocks takes less, with any waits that keep the input's orders. It is
    /// 0 before register allocation, where the code is not yet what will run.
    pub lower_bound: f64,
    /// The rewrites that concern more than one region.
    pub rewrites: Vec<Use>,
    /// What the e-graph has changed, if the settings ask for explanations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The e-graph of each round, if the settings ask for them.
    #[serde(skip)]
    pub egraphs: Vec<egraph_serialize::EGraph>,
    /// Its regions, in the order of the text.
    pub regions: Vec<RegionOutcome>,
    /// The changes that were left out because they could not be proved.
    pub unproved: Vec<Remark>,
}
