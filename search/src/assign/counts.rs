//! Keeps the counts of waits and clauses true, where accesses have merged or gone.
//!
//! A wait for a count completes all but that many of the youngest events. If some of those are gone, it must count as
//! many fewer. The scheduler then finds the weakest waits that keep the same orders.

use crate::analysis::pending::Needs;
use crate::assign::Entry;
use itertools::Itertools;
use rustc_hash::FxHashSet;
use waitless_ir::spec::Counts;
use waitless_ir::{Class, Field, Inst, Role, Trait};

/// No counter holds more.
const DEEPEST: usize = 64;

/// For each counter and each number of its youngest events, how many of them may be gone.
type Gone = Vec<[u8; DEEPEST]>;

fn step(gone: &mut Gone, index: usize, is_gone: bool, needs: &Needs) {
    let (effect, rules) = (&needs.machine.effects[index], needs.context.rules);
    for &(counter, count) in &effect.waits {
        let (all, count) = (&mut gone[counter.index()], usize::from(count).min(DEEPEST - 1));
        let most = all[count];
        all[count..].fill(most);
    }
    for counter in effect.raises.iter().map(|event| rules.events[event].counter).unique() {
        let all = &mut gone[counter.index()];
        all.copy_within(..DEEPEST - 1, 1);
        all[1..].iter_mut().for_each(|it| *it += u8::from(is_gone));
    }
}

/// The counts of a wait, if they have to change.
fn lowered(gone: &Gone, index: usize, needs: &Needs) -> Option<Counts> {
    let waits = needs.machine.meaning(index).waits();
    let lower = |&(counter, count): &(waitless_ir::spec::CounterId, u8)| {
        (counter, count - gone[counter.index()][usize::from(count).min(DEEPEST - 1)])
    };
    Some(waits.iter().map(lower).collect()).filter(|new| *new != waits)
}

/// A block with each clause as long as the run of its members that follows it.
fn with_clauses(block: Vec<(Entry, Inst)>, needs: &Needs) -> Vec<(usize, bool, Inst)> {
    let fit = |(at, (entry, inst)): (usize, &(Entry, Inst))| {
        let (stated, mut inst) = (needs.context.rules.meaning(inst).value(Class::ClauseLength), inst.clone());
        if inst.plays(Role::Clause) {
            let is_issued = |inst: &Inst| !inst.is(Trait::Meta);
            let members =
                (entry.index + 1..needs.function.insts.len()).filter(|&it| is_issued(&needs.function.insts[it]));
            let last = members.take(stated as usize).last().unwrap_or(entry.index);
            let is_member = |(it, new): &&(Entry, Inst)| {
                it.is_own
                    && it.index <= last
                    && new.is(Trait::Valu) == needs.function.insts[it.index].is(Trait::Valu)
                    && (new.is(Trait::Loads) == needs.function.insts[it.index].is(Trait::Loads))
            };
            let length = block[at + 1..].iter().filter(|(_, it)| is_issued(it)).take_while(is_member).count() as i64;
            (length >= stated.min(2)).then_some(())?;
            inst.set_imm(Field::Simm16, inst.imm(Field::Simm16)? - stated + length);
        }
        Some((entry.index, entry.is_own, inst))
    };
    block.iter().enumerate().filter_map(fit).collect()
}

pub(super) fn recounted(blocks: Vec<Vec<(Entry, Inst)>>, needs: &Needs) -> Vec<Vec<Inst>> {
    let (function, rules) = (needs.function, needs.context.rules);
    let is_access = |inst: &Inst| inst.is(Trait::Loads) || inst.is(Trait::Stores);
    let kept: FxHashSet<usize> =
        blocks.iter().flatten().filter(|(it, inst)| it.is_own && is_access(inst)).map(|(it, _)| it.index).collect();
    let is_gone = |index: usize| is_access(&function.insts[index]) && !kept.contains(&index);
    let flow = |block: usize, before: &Gone| {
        let mut gone = before.clone();
        function.blocks[block].insts.clone().for_each(|index| step(&mut gone, index, is_gone(index), needs));
        gone
    };
    let join = |own: &mut Gone, other: &Gone| {
        let pairs = own.iter_mut().flatten().zip(other.iter().flatten());
        pairs.fold(false, |has_grown, (own, &other)| std::mem::replace(own, other.max(*own)) < other || has_grown)
    };
    let none = vec![[0; DEEPEST]; rules.counters.len()];
    let entries = needs.machine.graph.solve(none.clone(), flow, join);
    let recount = |(block, old, gone): (_, &waitless_ir::Block, Option<Gone>)| {
        let (mut gone, mut next, mut insts) = (gone.unwrap_or_else(|| none.clone()), old.insts.start, Vec::new());
        for (index, is_own, inst) in with_clauses(block, needs) {
            (next..index).for_each(|earlier| step(&mut gone, earlier, is_gone(earlier), needs));
            next = next.max(index);
            let counts = is_own.then(|| lowered(&gone, index, needs)).flatten();
            insts.extend(counts.iter().flat_map(|it| rules.wait_insts(it)).map(|it| it.on_line(inst.line)));
            insts.extend((counts.is_none() || !needs.facts[index].is_filler).then_some(inst));
        }
        insts
    };
    itertools::izip!(blocks, &function.blocks, entries).map(recount).collect()
}
