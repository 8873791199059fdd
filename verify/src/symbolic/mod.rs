//! What registers hold, as terms over the inputs and the numbers of the wave and the lane.
//!
//! A [`Program`] is a function with the questions asked of it. Its [`Unfolding`] is a finite graph that covers every
//! run: a block occurs once for each state in which it can start, so that a rotating buffer index or a flag that two
//! branches test is known in each copy. A [`Run`] follows one path exactly, and a [`Query`] puts terms to z3.
//!
//! A result counts as written when its instruction issues. That is so for code without register hazards, which the
//! other analyses prove.

mod boolean;
mod bounds;
mod cover;
mod fact;
mod feasibility;
mod formula;
mod launch;
mod program;
mod query;
mod run;
mod simplify;
mod step;
mod taint;
mod term;
#[cfg(test)]
mod tests;
mod unfold;
mod widen;

pub(crate) use fact::Claim;
pub use fact::Fact;
pub(crate) use feasibility::has_example;
pub(crate) use launch::{Ids, Launch};
pub(crate) use program::{Probes, Program, is_of};
pub(crate) use query::{Effort, Outcome, Query, Side};
pub(crate) use run::Run;
pub(crate) use simplify::WORD;
pub(crate) use term::{APPROXIMATE, Birth, FROM_IDS, Op, Term, Terms, Var};
pub(crate) use unfold::{Limits, Place, Reading, Unfolding};
