//! Waits and nops that llc wants and the spec does not. Each is a rule that the spec lacks, or else has a known cause.

mod groups;
mod hand_back;
mod unexplained;

pub use groups::{Results, Row};
pub use hand_back::hand_back;
pub use unexplained::unexplained;
