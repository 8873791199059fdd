//! What instructions mean. [`crate::Rules::meaning`] is the one way to ask, and `execute` runs the formulas that it gives.

mod dpp;
mod execute;
mod fact;
mod meaning;
mod modes;
mod operands;
mod term;
#[cfg(test)]
mod tests;
mod workgroup;

pub use execute::{Place, Registers, Scope, Words, evaluate};
pub use fact::{Fact, LARGEST_WORKGROUP, Statement};
pub use meaning::{Meaning, Question};
pub(crate) use modes::{follow_modes, may_set_modes};
pub(crate) use operands::{complete_operands, resize_masks};
pub use term::{Builder, Node, Op, Term, WORD};
pub use workgroup::{Ids, Unknown, Workgroup};
