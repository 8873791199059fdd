//! The latency model of waitless, and its search for faster code.
//!
//! Nothing here is trusted: the search proposes functions, and `waitless-verify` proves them.
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

mod cost;
mod model;
mod timeline;

pub use cost::{BlockCost, Cost, Stall, cost};
pub use model::Model;
