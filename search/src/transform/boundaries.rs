//! Chooses what may be pending where one block ends and the next begins.
//!
//! The search of a region keeps that fixed, so that regions do not depend on each other. Two rewrites that
//! change it are here. `defer-wait` drops every wait and adds the weakest one wherever an instruction needs it, in
//! whichever block that is. `hoist-wait` also completes some events at the end of chosen blocks.

use crate::analysis::hints;
use crate::analysis::pending::{HolderId, Needs, Open, Pending, weakest};
use crate::form::block_insts;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use waitless_ir::spec::{CounterId, Counts, IdSet};
use waitless_ir::{Exit, Function, Inst};

/// Events to complete early.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hoist {
    /// The blocks at whose end they are waited for.
    pub blocks: Vec<usize>,
    /// The block whose waits that saves.
    pub target: usize,
    holders: BTreeSet<HolderId>,
}

/// A function whose waits stand where they are needed.
pub(crate) struct Deferred {
    pub function: Function,
    /// For each block, the holders that it waits for and that were pending at its start.
    inherited: Vec<BTreeSet<HolderId>>,
    /// For each block, the holders that are pending at its end.
    left: Vec<BTreeSet<HolderId>>,
}

struct Deferrer<'a> {
    needs: &'a Needs<'a>,
    hoists: &'a [Hoist],
    /// The counters that count some event of the function, one bit each. Waits for the others end hazards.
    counting: IdSet<CounterId>,
}

impl Deferrer<'_> {
    /// Whether an instruction between units is one of the waits that are derived anew.
    fn is_dropped(&self, index: usize) -> bool {
        let waits = &self.needs.machine.effects[index].waits;
        !waits.is_empty() && waits.iter().all(|&(counter, _)| self.counting.contains(counter))
    }

    /// Runs a block. `place` hears of each unit, the counts before it and the holders that they are for.
    fn run(&self, block: usize, open: &mut Open, mut place: impl FnMut(usize, &Counts, Vec<HolderId>)) {
        let (needs, units) = (self.needs, &self.needs.units[block]);
        let hoisted = self.hoists.iter().filter(|hoist| hoist.blocks.contains(&block)).collect_vec();
        for (at, unit) in units.iter().enumerate() {
            unit.fillers.clone().for_each(|index| needs.step(open, index, !self.is_dropped(index)));
            let is_due_at_end = |pending: &Pending| {
                pending.given.is_none() && needs.function.blocks[block].exit == Exit::Open
                    || hoisted.iter().any(|it| it.holders.contains(&pending.holder))
            };
            let is_due = |it: &&Pending| at + 1 == units.len() && is_due_at_end(it) || needs.is_needed(**it, unit);
            let due = open.events.iter().filter(is_due).collect_vec();
            let counts = weakest(due.iter().map(|it| it.placed), needs.context.rules);
            place(at, &counts, due.iter().map(|it| it.holder).collect());
            if !counts.is_empty() {
                open.wait(&counts, needs.context.rules);
            }
            unit.insts.clone().for_each(|index| needs.step(open, index, true));
        }
    }

    fn emit(&self, block: usize, open: &mut Open, inherited: &mut BTreeSet<HolderId>) -> Vec<Inst> {
        let (needs, mut insts) = (self.needs, Vec::new());
        let (old, entered) = (&needs.function.insts, open.events.iter().map(|it| it.holder).collect::<BTreeSet<_>>());
        self.run(block, open, |at, counts, holders| {
            let unit = &needs.units[block][at];
            inherited.extend(holders.into_iter().filter(|holder| entered.contains(holder)));
            let (dropped, kept): (Vec<_>, Vec<_>) = unit.fillers.clone().partition(|&index| self.is_dropped(index));
            let given = dropped.iter().flat_map(|&index| needs.machine.effects[index].waits.clone()).sorted();
            if given.eq(counts.iter().copied()) {
                insts.extend_from_slice(&old[unit.fillers.clone()]);
            } else {
                let line = old.get(unit.insts.start).map_or(0, |inst| inst.line);
                insts.extend(needs.context.rules.wait_insts(counts).into_iter().map(|wait| wait.on_line(line)));
                insts.extend(kept.into_iter().map(|index| old[index].clone()));
            }
            insts.extend_from_slice(&old[unit.insts.clone()]);
        });
        hints::aimed(insts, block_insts(needs.function, block), needs.context)
    }
}

/// The function with each wait where it is first needed, or where one of `hoists` puts it.
/// `written` is what may be pending before each block of the input.
pub(crate) fn defer(needs: &Needs, written: &[Option<Open>], hoists: &[Hoist]) -> Deferred {
    let (function, rules) = (needs.function, needs.context.rules);
    let raised = needs.holders.iter().map(|holder| &rules.events[holder.event]);
    let counted = raised.chain(rules.events.iter().filter(|event| event.is_access));
    let deferrer = Deferrer { needs, hoists, counting: counted.map(|event| event.counter).collect() };
    let flow = |block: usize, before: &Open| {
        let mut open = before.clone();
        deferrer.run(block, &mut open, |_, _, _| {});
        open
    };
    let before = needs.machine.graph.solve(needs.entry(), flow, Open::join);
    let count = function.blocks.len();
    let (mut inherited, mut left) = (vec![BTreeSet::new(); count], vec![BTreeSet::new(); count]);
    let contents = before.into_iter().zip(written).enumerate().map(|(block, (open, written))| {
        let range = function.blocks[block].insts.clone();
        let Some((mut open, mut written)) = open.zip(written.clone()) else { return function.insts[range].to_vec() };
        let starts_alike = open.is_same(&written);
        let insts = deferrer.emit(block, &mut open, &mut inherited[block]);
        left[block] = open.events.iter().map(|it| it.holder).collect();
        range.clone().for_each(|index| needs.step(&mut written, index, true));
        // A block whose contract has not changed is left to its own search.
        if starts_alike && open.is_same(&written) { function.insts[range].to_vec() } else { insts }
    });
    Deferred { function: function.with_blocks(contents.collect_vec()), inherited, left }
}

/// The hoists that could save a wait: out of each loop, and onto each edge into a join, one counter at a time.
pub(crate) fn hoists(needs: &Needs, deferred: &Deferred) -> Vec<Hoist> {
    let (graph, rules) = (&needs.machine.graph, needs.context.rules);
    let mut found = BTreeSet::new();
    let mut propose = |blocks: Vec<usize>, target: usize, holders: &mut dyn Iterator<Item = HolderId>| {
        let mut by_counter: BTreeMap<CounterId, BTreeSet<HolderId>> = BTreeMap::new();
        for holder in holders.filter(|holder| blocks.iter().any(|&block| deferred.left[block].contains(holder))) {
            let counter = rules.events[needs.holders[holder].event].counter;
            by_counter.entry(counter).or_default().insert(holder);
        }
        // In MIR, a block of nothing but a second branch has no room for a wait.
        let label = |block: usize| needs.function.blocks[block].label;
        let with_room = |block: usize| match (&needs.units[block][..], &graph.predecessors[block][..]) {
            ([_], &[earlier]) if label(earlier).is_some() && label(earlier) == label(block) => earlier,
            _ => block,
        };
        let blocks = blocks.into_iter().map(with_room).collect_vec();
        let all = (by_counter.len() > 1).then(|| by_counter.values().flatten().copied().collect());
        let hoist = |holders| Hoist { blocks: blocks.clone(), target, holders };
        found.extend(by_counter.into_values().chain(all).map(hoist));
    };
    for cycle in graph.loops() {
        let is_outside = |&holder: &HolderId| {
            needs.holders[holder].inst.is_none_or(|inst| !cycle.contains(needs.function.block_of(inst)))
        };
        let entries = graph.predecessors[cycle.header].iter().copied().filter(|&from| !cycle.contains(from)).collect();
        let waited = cycle.nodes.iter().flat_map(|&block| &deferred.inherited[block]).copied();
        propose(entries, cycle.header, &mut waited.filter(is_outside));
    }
    for (join, edges) in graph.predecessors.iter().enumerate().filter(|(_, edges)| edges.len() > 1) {
        for &from in edges.iter().filter(|&&from| graph.successors[from].len() == 1) {
            let is_own = |holder: &HolderId| edges.iter().all(|&it| it == from || !deferred.left[it].contains(holder));
            propose(vec![from], join, &mut deferred.inherited[join].iter().copied().filter(is_own));
        }
    }
    found.into_iter().collect()
}
