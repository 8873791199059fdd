//! Proves and optimises the waits and wait states of AMD GPU code.

pub use waitless_ir::spec::{Level, RuleFamily};
pub use waitless_ir::{Error, Remark, Spec};
pub use waitless_verify::{Finding, Options, Report, Verdict};
