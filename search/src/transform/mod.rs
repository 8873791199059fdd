//! The changes that reach beyond the order of one region's instructions.

pub(crate) mod across;
pub(crate) mod ahead;
pub(crate) mod boundaries;
pub(crate) mod contracts;
pub(crate) mod rename;
