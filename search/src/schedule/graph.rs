//! The graph of a region's scheduling states, which is the memo table of its search.
//!
//! A path from the start is a safe schedule. Orders that reach the same state share all that comes after, which is
//! what keeps the graph small. A state's steps are worked out when a pass first asks for them, and serve all later ones.

use crate::schedule::moves::Move;
use crate::schedule::region::Region;
use crate::schedule::set::Set;
use crate::schedule::state::{State, Step};
use index_vec::IndexVec;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

index_vec::define_index_type! { pub(crate) struct StateId = u32; }

/// One way on from a state.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub step: Step,
    pub to: StateId,
}

/// The edges of a state that are known, and the units whose edges those are.
#[derive(Clone, Default)]
struct Unfolded {
    units: Set,
    edges: Vec<Edge>,
}

#[derive(Default)]
pub(crate) struct StateGraph {
    states: IndexSet<State, FxBuildHasher>,
    unfolded: IndexVec<StateId, Unfolded>,
}

impl StateGraph {
    /// Finds a state, or adds it.
    pub fn id(&mut self, state: State) -> StateId {
        let (at, _) = self.states.insert_full(state);
        self.unfolded.resize(self.states.len(), Unfolded::default());
        StateId::new(at)
    }

    pub fn state(&self, id: StateId) -> &State {
        &self.states[id.index()]
    }

    /// How many states and edges it holds.
    pub fn size(&self) -> usize {
        self.unfolded.iter().map(|it| 1 + it.edges.len()).sum()
    }

    /// Adds to `edges` the ways on from a state that serve these ready units.
    pub fn edges(&mut self, region: &Region, from: StateId, units: Set, edges: &mut Vec<Edge>) {
        let mut moves = Vec::new();
        (units - self.unfolded[from].units).iter().for_each(|unit| region.moves(self.state(from), unit, &mut moves));
        self.unfolded[from].units |= units;
        moves.retain(|it| region.needs.context.settings.allows(it.step.rewrite));
        // Of equal schedules the first wins, so the plainer rewrites go first.
        moves.sort_by_key(|it| it.step.rewrite);
        for Move { step, next } in moves {
            let to = self.id(next);
            self.unfolded[from].edges.push(Edge { step, to });
        }
        edges.extend(self.unfolded[from].edges.iter().filter(|it| units.has(it.step.unit)));
    }
}
