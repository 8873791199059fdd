//! Proofs, witnesses and repairs for AMD GPU code.
//!
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

mod certified;
pub mod certify;
mod check;
pub mod counters;
mod feasible;
mod flat;
mod hazard;
pub mod invariants;
pub mod keep;
pub mod lds;
pub mod machine;
pub mod memory;
pub mod needless;
mod readings;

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

pub use certified::{Certified, Trusted};
pub use check::{check, hazards};
pub use flat::with_flat_assumption;
pub use hazard::{Cause, Found, Hazard, Options};
pub use machine::{Machine, Track};
pub use proved::{Proved, Refusal, admits};
pub use readings::{Fault, faults_elsewhere};
pub use report::{Finding, Report, Verdict, counts_text};
pub use validate::validate;
pub use values::Fact;
