//! Drives LLVM's programs.

pub mod compile;
pub(crate) mod flags;
pub(crate) mod lit;
pub mod llc;
pub(crate) mod older_ir;
