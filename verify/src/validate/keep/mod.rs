//! What a change must keep, beside the values that the code computes.
//!
//! The spec will always lack some hazard, and that may cost speed but not correctness. So a change keeps
//!
//! - whatever the input's waits complete before an instruction with an effect (`completion`);
//! - padding that no rule explains, and instructions that are on no allow-list, in their places (`pins`, `places`);
//! - the distance from each hazard to code that is not in the input (`boundary`);
//! - the paths and lanes on which an operation that may trap runs (`traps`).
//!
//! The order in which accesses issue is a matter of their addresses, and so of [`crate::validate`].

mod boundary;
mod completion;
mod explained;
mod fillers;
mod pins;
mod places;
mod traps;

pub use completion::{Lost, loses_order_within, lost_order};
pub use fillers::is_filler;
pub use pins::{Pin, pins};
pub use traps::Traps;

pub(crate) use boundary::exposed;
pub(crate) use fillers::{is_spacer, with_immediate};
pub(crate) use places::disturbed;
