//! The barriers that no two accesses need.

use super::beside;
use super::intervals::{Intervals, Start, unpaired_half};
use super::proof::Prover;
use crate::check::hazard::{Found, Options};
use crate::check::lds::flight::Steps;
use crate::check::lds::{self, cache};
use crate::check::machine::Machine;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use waitless_ir::{Class, Entry, Field, Function, Rules, UserSgpr};

/// A barrier that can go.
pub struct NeedlessBarrier {
    /// Its instruction, or the two of a split one.
    pub insts: Vec<usize>,
    /// Whether a load from global memory may come before it, and a store behind it.
    pub parts_load_and_store: bool,
}

/// The barriers without which LDS is still proved free of races. They can all go together.
///
/// None is listed where a barrier may also serve something else: waves that are out of step, an access to LDS that is in
/// flight at some barrier, or a store to any other memory that an access follows.
pub fn needless_barriers(function: &Function, rules: &Rules, options: &Options) -> Vec<NeedlessBarrier> {
    let function = &*crate::with_flat_assumption(function, rules, options);
    let (machine, everything) = (&Machine::new(function, rules), Options::default());
    let is_pending = || Steps::new(machine, &everything).is_some_and(|it| it.reaches_barrier(machine));
    let has_barrier = machine.meanings().any(|it| it.is(Class::BarrierArrive));
    if !has_barrier
        || function.entry != Entry::Kernel
        || !function.unsupported.is_empty()
        || is_pending()
        || unpaired_half(machine).is_some()
    {
        return Vec::new();
    }
    let is_other = |at: usize, class: Class| {
        let meaning = machine.meaning(at);
        meaning.value(class) & !lds::LDS_MEMORY != 0 && !meaning.is(Class::OnlyPrivate)
            || meaning.is(Class::RunsOtherCode)
            || meaning.is(Class::Message) && !meaning.is(Class::FreesRegisters)
    };
    let [stores_before, stores_behind] =
        [true, false].map(|it| beside(machine, it, |at| is_other(at, Class::WrittenMemories)));
    let arguments = function.launch.user_sgpr(UserSgpr::KernargSegmentPtr);
    let is_replaced =
        beside(machine, true, |at| function.insts[at].writes().any(|it| arguments.is_some_and(|own| it.overlaps(own))));
    let loads_argument =
        |at: usize| arguments.is_some() && function.insts[at].reg(Field::Sbase) == arguments && !is_replaced(at);
    let loads_before = beside(machine, true, |at| is_other(at, Class::Memories) && !loads_argument(at));
    let accesses_behind = beside(machine, false, |at| is_other(at, Class::Memories));
    let facts = lds::facts(machine, options, &mut Found::default());
    cache::with_study(machine, &facts, |study, layouts, indices| {
        let layout = layouts.get(study, rules, &BTreeSet::new());
        let Some(layout) =
            layout.filter(|it| !it.meetings.is_open && !it.meetings.may_mismatch && it.unfolding.impossible.is_none())
        else {
            return Vec::new();
        };
        let (together, mut prover) = (Intervals::together(layout), Prover::new(machine, study, layout, indices));
        prover.spares_atomics = false;
        let mut leading_to = FxHashMap::<usize, Vec<[Start; 2]>>::default();
        let note = |prover: &mut Prover, leading_to: &mut FxHashMap<usize, Vec<[Start; 2]>>, all: &[[Start; 2]]| {
            for &starts in all {
                let ends = starts.iter().flat_map(|&it| prover.interval(it).ends.clone()).unique();
                ends.for_each(|end| leading_to.entry(end).or_default().push(starts));
            }
        };
        note(&mut prover, &mut leading_to, &together);
        let mut found = Vec::new();
        for &arrival in study.arrivals.iter().flatten() {
            let (at, block) = (indices[arrival], &function.blocks[function.block_of(indices[arrival])]);
            let departure = (at..block.insts.end).find(|&it| machine.meaning(it).is(Class::BarrierLeave));
            let is_plain = function.insts[at].writes().next().is_none() && !(stores_before(at) && accesses_behind(at));
            let Some(departure) = departure.filter(|_| is_plain) else { continue };
            let is_open =
                |starts: &[Start; 2]| starts[0].1.is_none_or(|it| !prover.intervals.absent.contains(&it.inst));
            let merged =
                leading_to.remove(&arrival).unwrap_or_default().into_iter().unique().filter(is_open).collect_vec();
            prover.intervals.absent.insert(arrival);
            prover.forget(&merged);
            if !merged.is_empty() && prover.suspects(&merged).is_empty() {
                note(&mut prover, &mut leading_to, &merged);
                let parts_load_and_store = loads_before(at) && stores_behind(at);
                found.push(NeedlessBarrier {
                    insts: [at, departure].into_iter().dedup().collect(),
                    parts_load_and_store,
                });
            } else {
                prover.intervals.absent.remove(&arrival);
                prover.forget(&merged);
            }
        }
        found
    })
}
