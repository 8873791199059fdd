//! Proofs, witnesses and repairs for AMD GPU code.
//!
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

pub mod certify;
mod check;
pub mod counters;
mod feasible;
mod hazard;
pub mod lds;
pub mod machine;
pub mod memory;
pub mod needless;
pub mod order;
mod proved;
pub mod repair;
mod report;
pub mod sequences;
pub mod simulate;
pub mod smt;
pub mod theorems;
pub mod validate;
mod values;
pub mod witness;

pub use check::{check, hazards, with_flat_assumption};
pub use hazard::{Cause, Found, Hazard, Options};
pub use machine::{Machine, Track};
pub use proved::{PLAIN_ACCESSES, Proved, Refusal, admits};
pub use report::{Finding, Report, Verdict, counts_text};
pub use validate::validate;
pub use values::Fact;
