//! The latency model. `flow` runs one wave through a function, and `sharing` puts several on a SIMD.

mod flow;
mod measured;
pub(crate) mod model;
mod nest;
mod occupancy;
mod odds;
pub(crate) mod profile;
pub(crate) mod sharing;
mod summary;
pub(crate) mod timeline;
pub(crate) mod timer;
mod trips;

pub use flow::BlockCost;
pub use odds::TripSource;
pub use summary::{Cost, LineCost, LoopCost, Stall, cost};
