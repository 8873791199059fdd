//! Drives LLVM for waitless: audits, generated tests and experiments.
//!
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

pub mod kernels;
pub mod llvm_tests;
pub mod mutation;
pub mod repairs;
pub mod speed;
