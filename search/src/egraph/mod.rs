//! The e-graph of a function's values: what runs may be any term of a class, and the scheduler says when.
//!
//! `lift` puts the instructions and `memory` the accesses into it, and `saturate` applies the rules of
//! `model/rewrites.toml` and the user's, which `matcher` has turned into egg's. `facts` is its analysis.

pub(crate) mod dump;
pub(crate) mod facts;
pub(crate) mod language;
pub(crate) mod lift;
mod matcher;
pub(crate) mod memory;
pub(crate) mod saturate;
