//! What a profile says of a function.

use crate::cost::timeline::Cycles;
use rustc_hash::FxHashMap;
use waitless_ir::spec::EventId;

/// The measurements of one function.
#[derive(Clone, Default)]
pub(crate) struct Measured {
    /// How often a wave runs each block.
    pub runs: Vec<f64>,
    /// The cycles that a wave spends on each instruction of the function as it was read.
    pub cycles: Vec<f64>,
    /// The latency of the events that each line raises.
    pub latencies: FxHashMap<(u32, EventId), Cycles>,
}
