//! The changes that reach beyond the order of one region's instructions.

pub(crate) mod across;
pub(crate) mod boundaries;
pub(crate) mod contracts;
pub(crate) mod merge;
pub(crate) mod promote;
pub(crate) mod rename;
mod writer;
