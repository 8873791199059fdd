//! The latency model of waitless, and its search for faster code.
//!
//! Nothing here is trusted: the search proposes functions, and `waitless-verify` proves them.
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

mod across;
mod bound;
mod boundaries;
mod context;
mod contracts;
mod cost;
mod dependence;
mod distances;
mod egraph;
mod exact;
mod extract;
mod facts;
mod forms;
mod hints;
mod improve;
mod live;
mod merge;
mod model;
mod optimise;
mod outcome;
mod pending;
mod prepare;
mod region;
mod rename;
mod rewrite;
mod schedule;
mod set;
mod settings;
mod state;
mod threats;
mod timeline;
mod units;

pub use cost::{BlockCost, Cost, Stall, cost};
pub use exact::{CrossCheck, cross_check};
pub use model::Model;
pub use optimise::{Declined, Optimised, optimise};
pub use outcome::{Claim, FunctionOutcome, RegionOutcome, Use};
pub use rewrite::{Family, Rewrite};
pub use settings::Settings;
