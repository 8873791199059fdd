//! Proofs, witnesses and repairs for AMD GPU code.
//!
//! The stages, each of which uses only those before it:
//!
//! ```text
//! symbolic ─┐
//! certify ──┼─▶ check ─▶ validate ─▶ edit ─▶ theorems
//! simulate ─┘
//! ```
//!
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

pub mod certify;
pub mod check;
pub mod edit;
mod reach;
pub mod simulate;
pub mod smt;
mod symbolic;
pub mod theorems;
pub mod validate;

pub use check::advice::counts_text;
pub use check::analyse::hazards;
pub use check::certified::{Certified, Trusted};
pub use check::check;
pub use check::flat::with_flat_assumption;
pub use check::hazard::{Cause, Doubt, Found, Hazard, Options};
pub use check::machine::{Machine, Track};
pub use check::races::{LdsState, NeedlessBarrier, OpenPair, Races, check_workgroup, needless_barriers};
pub use check::readings::{Fault, faults_elsewhere};
pub use check::report::{Finding, Report, Verdict};
pub use edit::proved::{Proved, Refusal, admits};
pub use edit::repair::{Change, Facts, Reason};
pub use symbolic::Bounds;
pub use validate::validate;
pub use waitless_ir::semantics::Fact;
