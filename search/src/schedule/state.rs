//! Scheduling states, and the steps that lead from one to the next.
//!
//! A state holds all that decides which completions of a schedule are safe: the units that have issued, the events
//! that may be pending and are still needed, and the hazards under way. It holds no time.

use crate::rewrite::Rewrite;
use crate::schedule::matches::Partials;
use crate::schedule::piece::{FillerId, TokenId};
use crate::schedule::set::Set;
use smallvec::SmallVec;
use waitless_ir::spec::{CounterId, IdSet};
use waitless_verify::Track;

/// A token that may be pending, and how far it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Awaited {
    pub token: TokenId,
    pub track: Track,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct State {
    pub issued: Set,
    /// In the order of their tokens.
    pub pending: SmallVec<[Awaited; 8]>,
    pub disordered: [IdSet<CounterId>; 2],
    pub matches: Partials,
    /// The unit that the last fillers were for, which must come next, and how many there were.
    pub promised: Option<usize>,
    pub fillers: u8,
}

impl Clone for State {
    fn clone(&self) -> State {
        State { pending: SmallVec::from_slice(&self.pending), matches: SmallVec::from_slice(&self.matches), ..*self }
    }
}

/// What a schedule does next: it issues a unit, or a filler for that unit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub rewrite: Rewrite,
    pub unit: usize,
    pub filler: Option<FillerId>,
}
