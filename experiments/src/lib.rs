//! Drives LLVM for waitless: audits, generated tests and experiments.
//!
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

pub mod llvm;
pub mod plots;
pub mod studies;
pub mod tools;
