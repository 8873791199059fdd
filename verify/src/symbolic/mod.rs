//! The symbolic engine: it simplifies the terms of [`waitless_ir::semantics`], follows them through programs, and puts
//! them to z3. The analyses of addresses and of paths use all of it, and `validate` uses [`Terms`] and [`Query`].
//!
//! A [`Program`] is a function with the questions asked of it. Its [`Unfolding`] is a finite graph that covers every
//! run: a block occurs once for each state in which it can start, so that a rotating buffer index or a flag that two
//! branches test is known in each copy. A [`Trace`] follows one path exactly, and a [`Query`] puts terms to z3.
//!
//! A result counts as written when its instruction issues. That is so for code without register hazards, which the
//! other analyses prove.

mod boolean;
mod bounds;
mod cover;
mod feasibility;
mod program;
mod query;
mod simplify;
mod step;
mod taint;
mod term;
#[cfg(test)]
mod tests;
mod trace;
mod unfold;
mod widen;

pub use bounds::Bounds;
pub(crate) use feasibility::{Conditions, Joint};
pub(crate) use program::{Probes, Program};
pub(crate) use query::{Effort, Query, Side, Solution, operate};
pub(crate) use step::Reading;
pub(crate) use term::{APPROXIMATE, BY_LANE, BY_WAVE, Birth, FROM_IDS, Name, Terms, Var};
pub(crate) use trace::{Route, Trace};
pub(crate) use unfold::{Limits, Place, Unfolding};
