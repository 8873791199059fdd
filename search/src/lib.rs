//! The latency model of waitless, and its search for faster code.
//!
//! The stages, each of which uses only those before it: `cost`, `analysis`, `egraph`, `select`, `assign`,
//! `schedule` and `transform`, `improve`.
//!
//! Nothing here is trusted: the search proposes functions, and `waitless-verify` proves them.
//! This crate serves the other crates of waitless. The stable interface is that of the `waitless` crate.

mod analysis;
mod assign;
mod cost;
mod egraph;
mod form;
mod improve;
mod optimise;
mod outcome;
mod rewrite;
mod schedule;
mod select;
mod settings;
mod transform;

pub use cost::model::Model;
pub use cost::profile::Profile;
pub use cost::{BlockCost, Cost, LineCost, LoopCost, Stall, TripSource, cost};
pub use egraph::saturate::{any_target, built_in_rewrites, read_rewrites};
pub use optimise::{Declined, Optimised, optimise};
pub use outcome::{Change, Claim, FunctionOutcome, RegionOutcome, Use};
pub use rewrite::{Family, Rewrite};
pub use schedule::exact::{CrossCheck, cross_check};
pub use select::choices::{Choice, Choices, CostFunction, Extractor, Goal, Instruction};
pub use select::extract::LocalSearch;
pub use settings::Settings;
