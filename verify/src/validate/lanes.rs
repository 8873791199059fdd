//! The sets of lanes in which the instructions of a function run, as far as a validation can relate them.
//!
//! Whoever gives values other registers has to know which reads see only what one write has written. A change that
//! relies on no more than this can be proved.

use super::depth::Depth;
use super::execute::Executor;
use super::regions::Regions;
use super::state::{Layout, RegisterFile};
use super::term::{Arena, Side};
use itertools::Itertools;
use waitless_ir::semantics::{Registers, Term};
use waitless_ir::{Function, Role, Rules};

/// Some lanes. Equal sets need not compare equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaneSet(Term);

/// The sets of lanes of one function.
pub struct Lanes {
    arena: Arena,
    /// Those that are active before each instruction that can run.
    pub before: Vec<Option<LaneSet>>,
    /// Those that are active at the end of each block.
    pub at_ends: Vec<Option<LaneSet>>,
    /// For each block, those in which the values that join there are followed apart from the other lanes.
    pub at_joins: Vec<Option<LaneSet>>,
    /// Those that a matrix instruction reads and writes, if they are the active ones.
    pub launched: Option<LaneSet>,
}

impl Lanes {
    /// Runs a function.
    pub fn of(function: &Function, rules: &Rules) -> Option<Lanes> {
        let (functions, depth) = ([function; 2], Depth::greatest(function, rules));
        let regions = Regions::pair(functions, rules).ok()?;
        let (layout, mut arena) = (Layout::new(functions, &regions), Arena::new(function.target.wave_size(), depth));
        let mut state = RegisterFile::new(function, Side::Before, &layout, regions.insts.len(), &mut arena);
        let mut executor = Executor::new(&mut state, &mut arena, rules);
        executor.launch(&regions);
        let (mut before, mut numbers) = (vec![None; function.insts.len()], 0..);
        let [mut at_ends, mut at_joins] = [(); 2].map(|()| vec![None; function.blocks.len()]);
        for &region in &regions.graph.order {
            let block = regions.last[region][0];
            at_joins[block] = executor.enter(&regions, region, functions).map(LaneSet);
            for &index in &regions.insts[region][0] {
                let inst = &function.insts[index];
                before[index] = Some(LaneSet(executor.active()));
                let effects = if inst.plays(Role::Phi) { Vec::new() } else { executor.step(inst, index) };
                if !effects.is_empty() {
                    executor.finish(inst, &effects, &numbers.by_ref().take(effects.len()).collect_vec());
                }
            }
            at_ends[block] = Some(LaneSet(executor.active()));
            executor.state.exits[region] = std::mem::take(&mut executor.state.row);
        }
        let launched = state.launched.filter(|_| depth == Depth::LaunchedLanes).map(|it| LaneSet(it.active));
        Some(Lanes { arena, before, at_ends, at_joins, launched })
    }

    /// Whether the first set is known to hold all lanes of the second.
    pub fn covers(&self, LaneSet(outer): LaneSet, LaneSet(inner): LaneSet) -> bool {
        self.arena.terms.implies(inner, outer)
    }
}
