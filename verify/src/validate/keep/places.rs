//! Proves that each pinned instruction is still there, and that nothing has crossed it.
//!
//! Waits and nops have no partners. What stood before a pinned one and what stood after it leave a *window* between
//! their partners, and that window must wait at least as much.

use super::fillers::is_spacer;
use super::pins::Pin;
use crate::check::machine::Machine;
use crate::reach;
use itertools::Itertools;
use std::ops::Range;
use waitless_ir::spec::{CounterId, Counts};
use waitless_ir::{Class, Inst, Mark, Rules};

/// A pinned instruction that a change has not left alone.
pub(crate) struct Disturbed {
    /// Its index in the first function.
    pub index: usize,
    /// An instruction of the second function near its place.
    pub near: usize,
    pub reason: String,
}

/// How long some instructions hold a wave back.
#[derive(Default)]
struct Delay {
    wait_states: i64,
    valu_slots: usize,
    counts: Counts,
}

impl Delay {
    fn of<'i>(insts: impl Iterator<Item = &'i Inst>, rules: &Rules) -> Delay {
        let mut delay = Delay::default();
        for meaning in insts.map(|inst| rules.meaning(inst)).filter(|&meaning| !meaning.is(Class::Hint)) {
            delay.wait_states += meaning.value(Class::WaitStates);
            delay.valu_slots += usize::from(meaning.is(Class::Valu));
            delay.counts.extend(meaning.waits());
        }
        delay
    }

    fn covers(&self, other: &Delay) -> bool {
        let is_met =
            |&(wanted, most): &(CounterId, u8)| self.counts.iter().any(|&(id, count)| id == wanted && count <= most);
        self.wait_states >= other.wait_states && self.valu_slots >= other.valu_slots && other.counts.iter().all(is_met)
    }
}

struct Comparison<'a> {
    before: &'a Machine<'a>,
    after: &'a Machine<'a>,
    partners: &'a [Option<usize>],
    pins: &'a [Option<Pin>],
    /// For each instruction of the second function, its partner in the first.
    origins: Vec<Option<usize>>,
}

impl Comparison<'_> {
    fn has_place(&self, index: usize) -> bool {
        self.pins[index].is_some() || self.before.function.insts[index].marked(Mark::Anchored)
    }

    fn disturbed(&self, index: usize, near: usize, what: &str) -> Disturbed {
        let why = self.pins[index].map_or("its place has a name or changes a symbol".into(), |pin| pin.to_string());
        Disturbed { index, near, reason: format!("{what}, though {why}") }
    }

    /// For each place of a block, from before its first instruction to after its last: the stretch of the second
    /// function that lies after all that came before it, and before all that came after. It is inverted where
    /// something has crossed the place.
    fn windows(&self, block: usize) -> Vec<Range<isize>> {
        let [old, new] = [self.before, self.after].map(|it| it.function.blocks[block].insts.clone());
        let rank = &self.before.graph.rank;
        let position = |index: usize| {
            let partner = self.partners[index]?;
            Some(match rank[self.after.function.block_of(partner)].cmp(&rank[block]) {
                std::cmp::Ordering::Less => -1,
                std::cmp::Ordering::Equal => partner as isize,
                std::cmp::Ordering::Greater => isize::MAX - 1,
            })
        };
        let mut whole = new.start as isize..new.end as isize;
        for (at, from) in new.filter_map(|at| Some((at as isize, self.before.function.block_of(self.origins[at]?)))) {
            match rank[from].cmp(&rank[block]) {
                std::cmp::Ordering::Less => whole.start = at + 1,
                std::cmp::Ordering::Equal => {}
                std::cmp::Ordering::Greater => whole.end = whole.end.min(at),
            }
        }
        let mut windows = vec![whole; old.len() + 1];
        for (at, index) in old.clone().enumerate() {
            windows[at + 1].start = windows[at].start.max(position(index).map_or(0, |it| it + 1));
        }
        for (at, index) in old.enumerate().rev() {
            windows[at].end = windows[at + 1].end.min(position(index).unwrap_or(isize::MAX));
        }
        windows
    }

    fn block(&self, block: usize) -> Result<(), Disturbed> {
        let (rules, old, new) = (self.before.rules, &self.before.function.insts, &self.after.function.insts);
        let [old_range, new_range] = [self.before, self.after].map(|it| it.function.blocks[block].insts.clone());
        let windows = self.windows(block);
        let gone =
            old_range.clone().filter(|&at| self.partners[at].is_none() && !is_spacer(&old[at], rules)).collect_vec();
        let added =
            new_range.clone().filter(|&at| self.origins[at].is_none() && !is_spacer(&new[at], rules)).collect_vec();
        let placed = old_range.clone().filter(|&it| self.has_place(it));
        for (window, group) in &placed.chunk_by(|index| windows[index - old_range.start].clone()) {
            let group = group.collect_vec();
            let (index, near) =
                (group[0], (window.start.min(window.end).max(0) as usize).clamp(new_range.start, new_range.end));
            if window.start > window.end {
                return Err(self.disturbed(index, near, "an instruction has crossed it"));
            }
            let window = window.start as usize..window.end as usize;
            // An instruction that has been replaced by another has no partner, and may have crossed all the same.
            let gone_before = gone.partition_point(|&it| it < index);
            let [added_before, added_until] =
                [window.start, window.end].map(|end| added.partition_point(|&it| it < end));
            let has_sunk = gone_before > added_until && added.len() - added_until > gone.len() - gone_before;
            let has_risen = added_before > gone_before && gone.len() - gone_before > added.len() - added_before;
            if has_sunk || has_risen {
                return Err(self.disturbed(index, near, "an instruction may have crossed it in another form"));
            }
            let pinned = group.iter().filter(|&&it| self.pins[it].is_some());
            let (spacers, others): (Vec<usize>, Vec<usize>) =
                pinned.partition(|&&it| is_spacer(&old[it], rules) && self.partners[it].is_none());
            let supplied = new[window.clone()].iter().filter(|it| is_spacer(it, rules));
            if !Delay::of(supplied, rules).covers(&Delay::of(spacers.iter().map(|&it| &old[it]), rules)) {
                return Err(self.disturbed(spacers[0], near, "it is gone or weaker"));
            }
            for index in others {
                let is_alike = |partner: usize| {
                    let (this, that) = (&old[index], &new[partner]);
                    let waits = |inst| Delay::of(std::iter::once(inst), rules);
                    this.reads().eq(that.reads()) && this.writes().eq(that.writes()) && waits(that).covers(&waits(this))
                };
                let behind = &windows[index + 1 - old_range.start];
                if !self.partners[index].is_some_and(is_alike) {
                    return Err(self.disturbed(index, near, "it is gone or has changed"));
                } else if behind.start > behind.end {
                    return Err(self.disturbed(index, near, "an instruction has crossed it"));
                }
            }
            let is_anchored = |insts: &[Inst], at: usize| insts.get(at).is_some_and(|it| it.marked(Mark::Anchored));
            if let Some(&index) = group.iter().find(|&&it| is_anchored(old, it))
                && !(window.start..=window.end).any(|at| is_anchored(new, at))
            {
                return Err(self.disturbed(index, near, "what stands before it has changed"));
            }
        }
        Ok(())
    }

    /// A pinned instruction in a block that lies on some way from one block to a later one.
    fn between(&self, upper: usize, lower: usize) -> Option<usize> {
        let graph = &self.before.graph;
        let onward = reach::blocks(&graph.successors, &graph.successors[upper], Some(upper));
        let backward = reach::blocks(&graph.predecessors, &graph.predecessors[lower], Some(upper));
        let insts = onward.intersection(&backward).flat_map(|&block| self.before.function.blocks[block].insts.clone());
        insts.filter(|&it| self.has_place(it)).min()
    }
}

/// A pinned instruction of `before` that `after` does not leave alone. The two have the same blocks, and `partners`
/// gives the index in `after` of each instruction that computes something and is still there.
pub(crate) fn disturbed(
    before: &Machine,
    after: &Machine,
    partners: &[Option<usize>],
    pins: &[Option<Pin>],
) -> Option<Disturbed> {
    let mut origins = vec![None; after.function.insts.len()];
    partners.iter().enumerate().for_each(|(index, partner)| partner.iter().for_each(|&it| origins[it] = Some(index)));
    let comparison = Comparison { before, after, partners, pins, origins };
    let has_places = |block: &usize| before.function.blocks[*block].insts.clone().any(|it| comparison.has_place(it));
    let blocks = before.graph.order.iter().copied().filter(has_places).collect_vec();
    if let Err(found) = blocks.iter().try_for_each(|&block| comparison.block(block)) {
        return Some(found);
    }
    let pairs =
        partners.iter().enumerate().filter(|_| !blocks.is_empty()).filter_map(|(index, it)| Some((index, (*it)?)));
    let moves =
        pairs.map(|(index, partner)| (partner, [before.function.block_of(index), after.function.block_of(partner)]));
    moves.filter(|(_, [from, to])| from != to).unique_by(|&(_, ends)| ends).find_map(|(near, mut ends)| {
        ends.sort_by_key(|&block| before.graph.rank[block]);
        Some(comparison.disturbed(comparison.between(ends[0], ends[1])?, near, "an instruction has crossed it"))
    })
}
