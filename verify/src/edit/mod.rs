//! Changes code: adds what it lacks, lists what it can do without, and proves what is written.

mod doubts;
pub mod needless;
pub(crate) mod proved;
pub mod repair;
