//! The choices that egg makes.

pub(crate) mod merges;
