//! Drives LLVM's programs.

pub mod llc;
pub(crate) mod older_ir;
