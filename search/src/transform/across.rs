//! Moves ALU instructions between a block and the one that dominates it, towards a stall that they can fill.
//!
//! This only decides in which block an instruction lies; the region's search then finds its place. Accesses stay in
//! their blocks, so none runs on a path that did not run it. A vector instruction reads EXEC, so like any other
//! dependence that keeps it from crossing a change of lanes.

use crate::analysis::hints;
use crate::analysis::pending::Needs;
use crate::analysis::ranges::{Moment, Ranges};
use crate::analysis::units::{Unit, words};
use crate::analysis::variables::Variables;
use crate::cost::Cost;
use crate::form::{Form, block_insts, contents};
use crate::rewrite::Rewrite;
use itertools::Itertools;
use rustc_hash::FxHashSet;
use waitless_ir::{Class, Inst, Mark, Reg, Trait};
use waitless_verify::validate::keep::Traps;

/// How many blocks may lie between the two.
const MOST_BETWEEN: usize = 16;

/// Some units that leave one block for another.
pub(crate) struct Crossing {
    pub from: usize,
    pub to: usize,
    /// Whether `to` runs first.
    is_upward: bool,
    units: Vec<usize>,
}

/// What the instructions that a unit has to pass do to registers.
#[derive(Default)]
struct Passed {
    read: FxHashSet<u16>,
    written: FxHashSet<u16>,
}

impl Passed {
    fn add(&mut self, insts: &[Inst]) {
        for (word, written) in insts.iter().flat_map(words) {
            if written { &mut self.written } else { &mut self.read }.insert(word);
        }
    }

    fn lets_pass(&self, inst: &Inst) -> bool {
        words(inst).all(|(word, written)| !(self.written.contains(&word) || written && self.read.contains(&word)))
    }
}

/// Finds the crossings of one function.
pub(crate) struct Crosser<'a> {
    needs: &'a Needs<'a>,
    cost: &'a Cost,
    variables: Variables<'a>,
    ranges: Ranges,
    dominators: Vec<usize>,
    traps: Traps,
}

impl<'a> Crosser<'a> {
    /// None if the function's liveness cannot be told from its text, and for MIR.
    pub fn new(needs: &'a Needs<'a>, cost: &'a Cost) -> Option<Self> {
        let variables = (!needs.context.is_mir()).then(|| Variables::new(needs))??;
        let (ranges, traps) = (Ranges::as_written(&variables), Traps::of(needs.function, needs.context.rules));
        Some(Crosser { needs, cost, variables, ranges, dominators: needs.machine.graph.dominators(), traps })
    }

    fn live_words(&self, block: usize, moment: Moment) -> FxHashSet<u16> {
        self.ranges.live(block, moment).filter_map(|it| self.variables.all[it].word()).collect()
    }

    fn insts(&self, unit: &Unit) -> &'a [Inst] {
        &self.needs.function.insts[unit.insts.clone()]
    }

    /// The instruction of a unit that may leave its block.
    fn movable(&self, unit: &Unit) -> Option<&'a Inst> {
        let ([inst], false) = (self.insts(unit), unit.is_fixed) else { return None };
        let facts = &self.needs.facts[unit.insts.start];
        let is_plain = inst.writes().all(|reg| !reg.overlaps(Reg::EXEC) && !reg.overlaps(Reg::MODE));
        let may_trap = self.traps != Traps::Off && self.needs.context.rules.meaning(inst).is(Class::MayTrap);
        (is_plain && !may_trap && !facts.is_access && !facts.ordered && inst.writes().next().is_some()).then_some(inst)
    }

    /// Whether nothing may cross a unit. A jump within the function is no such thing.
    fn bars(&self, block: usize, unit: &Unit) -> bool {
        let is_jump = |inst: &Inst| inst.is(Trait::Branch) && self.needs.function.blocks[block].taken.is_some();
        let is_pinned = |inst: &Inst| inst.marked(Mark::Pinned) && !self.needs.context.settings.move_pinned;
        unit.is_fixed
            && !self.insts(unit).iter().all(|inst| is_jump(inst) && !is_pinned(inst) && !inst.marked(Mark::Kept))
    }

    /// What lies on the ways from a block's dominator to it. None if they hold a loop, or something that bars the way.
    fn between(&self, upper: usize, lower: usize) -> Option<Passed> {
        let (graph, mut passed) = (&self.needs.machine.graph, Passed::default());
        let (mut seen, mut work) = (Vec::new(), vec![lower]);
        while let Some(block) = work.pop() {
            for &earlier in graph.predecessors[block].iter().filter(|&&it| it != upper) {
                if graph.is_back_edge(earlier, block) || seen.len() > MOST_BETWEEN {
                    return None;
                }
                if !seen.contains(&earlier) {
                    seen.push(earlier);
                    work.push(earlier);
                }
            }
        }
        let whole = seen.iter().flat_map(|&block| self.needs.units[block].iter().map(move |unit| (block, unit)));
        for (block, unit) in whole.chain(self.needs.units[upper].last().map(|unit| (upper, unit))) {
            if self.bars(block, unit) {
                return None;
            }
            passed.add(self.insts(unit));
        }
        Some(passed)
    }

    /// Gives a crossing the units that can leave, the nearest first, until they would fill the stalls where they go.
    fn leaving(&self, mut crossing: Crossing, mut passed: Passed, is_wanted: impl Fn(&Inst) -> bool) -> Crossing {
        let Crossing { from: block, to, is_upward, units: ref mut found } = crossing;
        let (units, mut room) = (&self.needs.units[block], self.cost.blocks[to].stalled / self.cost.blocks[to].runs);
        let order = (0..units.len() - 1).map(|at| if is_upward { at } else { units.len() - 2 - at });
        for at in order.take_while(|&at| !self.bars(block, &units[at])) {
            match self.movable(&units[at]).filter(|inst| room > 0.0 && passed.lets_pass(inst) && is_wanted(inst)) {
                Some(inst) => {
                    room -= f64::from(self.needs.context.timer.time(inst).issue);
                    found.push(at);
                }
                None => passed.add(self.insts(&units[at])),
            }
        }
        // A block that has lost all its instructions would not be read back as one.
        found.truncate(units.iter().filter(|unit| !unit.insts.is_empty()).count().saturating_sub(1));
        found.sort_unstable();
        crossing
    }

    /// The words that hold what a block has loaded, or something that is made from that, at its end.
    fn late_words(&self, block: usize) -> FxHashSet<u16> {
        let mut late = FxHashSet::default();
        for inst in block_insts(self.needs.function, block) {
            let is_late = inst.is(Trait::Loads) && !inst.is(Trait::Smem)
                || words(inst).any(|(word, written)| !written && late.contains(&word));
            for word in inst.writes().flat_map(Reg::word_range) {
                _ = if is_late { late.insert(word) } else { late.remove(&word) };
            }
        }
        late
    }

    /// Into the dominator, of what is dead there and need not wait for its loads.
    fn upward(&self, upper: usize, lower: usize) -> Option<Crossing> {
        let (passed, late) = (self.between(upper, lower)?, self.late_words(upper));
        let live = self.live_words(upper, self.ranges.block(upper).1);
        let is_wanted =
            |inst: &Inst| words(inst).all(|(word, written)| !if written { &live } else { &late }.contains(&word));
        Some(self.leaving(Crossing { from: lower, to: upper, is_upward: true, units: Vec::new() }, passed, is_wanted))
    }

    /// Out of the dominator, of what only this successor reads, and not for its accesses.
    fn downward(&self, upper: usize, lower: usize) -> Option<Crossing> {
        let (function, graph) = (self.needs.function, &self.needs.machine.graph);
        let mut passed = self.between(upper, lower).filter(|_| graph.predecessors[lower][..] == [upper])?;
        for &other in graph.successors[upper].iter().filter(|&&it| it != lower) {
            passed.read.extend(self.live_words(other, self.ranges.block(other).0));
        }
        let mut urgent = FxHashSet::default();
        for inst in block_insts(function, lower).iter().rev() {
            let feeds = words(inst).filter(|&(word, written)| written && urgent.remove(&word)).count() > 0;
            let is_urgent = feeds || inst.is(Trait::Loads);
            urgent.extend(words(inst).filter_map(|(word, written)| (is_urgent && !written).then_some(word)));
        }
        let is_wanted = |inst: &Inst| words(inst).all(|(word, written)| !(written && urgent.contains(&word)));
        Some(self.leaving(Crossing { from: upper, to: lower, is_upward: false, units: Vec::new() }, passed, is_wanted))
    }

    /// The ways for units to cross between a block and its dominator.
    pub fn crossings(&self, lower: usize) -> Vec<Crossing> {
        let upper = self.dominators[lower];
        let is_run = lower != upper && self.cost.blocks[lower].runs > 0.0;
        let both = is_run.then(|| [self.upward(upper, lower), self.downward(upper, lower)]);
        both.into_iter().flatten().flatten().filter(|it| !it.units.is_empty()).collect()
    }

    /// The function after a crossing.
    pub fn crossed(&self, crossing: &Crossing) -> Option<Form> {
        let (needs, function) = (self.needs, self.needs.function);
        let moved = crossing.units.iter().flat_map(|&at| self.insts(&needs.units[crossing.from][at])).collect_vec();
        let mut blocks = contents(function);
        for block in [crossing.from, crossing.to] {
            let (units, insts) = (&needs.units[block], &mut blocks[block]);
            insts.clear();
            for (at, unit) in units.iter().enumerate() {
                if block == crossing.to && at == if crossing.is_upward { units.len() - 1 } else { 0 } {
                    insts.extend(moved.iter().copied().cloned());
                }
                let stays = block == crossing.to || !crossing.units.contains(&at);
                insts.extend_from_slice(
                    &function.insts[unit.fillers.start..if stays { unit.insts.end } else { unit.fillers.end }],
                );
            }
        }
        let is_changed = |block: usize| [crossing.from, crossing.to].contains(&block);
        let form = needs.context.finished(hints::refreshed(function.with_blocks(blocks), is_changed, needs.context))?;
        Some(form.by(Rewrite::CrossBlocks, moved.iter().map(|it| it.line)))
    }
}
