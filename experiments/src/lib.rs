//! Drives LLVM for waitless: audits, generated tests and experiments.
//!
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

pub mod ablation;
pub mod audit;
pub mod audit_table;
pub mod figures;
pub mod gaps;
pub mod generate;
pub mod history;
pub mod hunt;
pub mod interpreter;
pub mod kernels;
pub mod llc;
pub mod llvm_tests;
pub mod merges;
pub mod miscompiles;
pub mod mutation;
mod older_ir;
pub mod optimality;
pub mod padding;
pub mod pairs;
pub mod pass_models;
mod plots;
pub mod ratios;
pub mod recovery;
pub mod reduce;
pub mod repairs;
pub mod scaling;
pub mod second_opinion;
pub mod share;
pub mod speed;
pub mod survey;
pub mod table;
