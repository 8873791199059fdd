//! Global memory that one wave stores before a barrier and another loads behind it.
//!
//! That needs what the spec's ordering rules ask of fences at workgroup scope: the store complete at the barrier, and the
//! loading wave's cache invalidated. Which accesses meet is known only from runs of the workgroup.

use super::beside;
use super::launches::{GENERAL_TRIALS, Launches, describe};
use super::witnesses::{deed, robust};
use crate::check::hazard::{Cause, Hazard, Options};
use crate::check::machine::{Machine, Track};
use crate::check::report::Finding;
use crate::check::sequences::Sequences;
use crate::check::witness;
use crate::simulate::workgroup::{Meeting, Run};
use itertools::Itertools;
use waitless_ir::spec::{Builtin, CounterId, Repair, RuleId, Test};
use waitless_ir::{Class, Inst, Memory, Opcode, Ordering, Remark, Scope, Trait};

/// What mends a hand-over.
pub enum Cure {
    /// A wait before a barrier.
    Wait(usize, (CounterId, u8)),
    /// Some instructions behind one.
    Invalidate(usize, Vec<String>),
}

/// What the target asks of a hand-over, as far as its rules are checked.
pub struct Demands<'d> {
    machine: &'d Machine<'d>,
    completion: Option<RuleId>,
    /// The rule, the invalidates that are enough, and the one that is added.
    invalidate: Option<(RuleId, Test, &'d [String])>,
}

impl<'d> Demands<'d> {
    /// There are none unless a store, a barrier and a load can follow each other.
    pub fn new(machine: &'d Machine, options: &Options) -> Option<Self> {
        let (rules, mut fence) = (machine.rules, Inst::new(Opcode::known("ATOMIC_FENCE"), 0));
        fence.memory =
            Some(Box::new(Memory { ordering: Ordering::AcqRel, scope: Scope::Workgroup, ..Memory::default() }));
        let (fence, rule) =
            (rules.meaning(&fence), |builtin| rules.builtin(builtin).filter(|&it| options.checks(it, rules)));
        let cure = rules.sequences.iter().find_map(|it| match (&it.repair, &it.steps[..]) {
            (Repair::Insert { lines, after_producer: true, .. }, [only]) if fence.is(only.is) => {
                Some((only.ends, &lines[..]))
            }
            _ => None,
        });
        let completion = rule(Builtin::GlobalHandover).filter(|_| fence.is(Class::CompletesStores));
        let invalidate = rule(Builtin::GlobalTakeover).zip(cure).map(|(rule, (ends, lines))| (rule, ends, lines));
        Some(Demands { machine, completion, invalidate })
            .filter(|it| (completion.is_some() || invalidate.is_some()) && it.may_hand_over())
    }

    fn born(&self, store: usize) -> Option<Track> {
        self.machine.born(store).find(|it| self.machine.rules.events[it.own.event].is_access)
    }

    fn may_hand_over(&self) -> bool {
        let machine = self.machine;
        let is_global = |at: usize, kind: Trait| {
            let meaning = machine.meaning(at);
            meaning.inst.is(kind)
                && !meaning.inst.is(Trait::Smem)
                && meaning.is(Class::HasKnownAddress)
                && !meaning.is(Class::OnlyPrivate)
        };
        let barriers = machine.reachable().filter(|&at| machine.meaning(at).is(Class::BarrierArrive)).collect_vec();
        !barriers.is_empty() && {
            let stores_before = beside(machine, true, |at| {
                is_global(at, Trait::Stores) && machine.meaning(at).value(Class::WrittenMemories) & 1 != 0
            });
            let loads_behind =
                beside(machine, false, |at| is_global(at, Trait::Loads) && !machine.meaning(at).is(Class::Atomic));
            barriers.into_iter().any(|at| stores_before(at) && loads_behind(at))
        }
    }

    /// What one hand-over lacks.
    fn judge(&self, run: &Run, meeting: &Meeting, options: &Options) -> Option<(Finding, Cure)> {
        let (machine, &Meeting { touches: [store, load], byte, .. }) = (self.machine, meeting);
        let [giver, taker] = [store, load].map(|it| &run.waves[usize::from(it.wave)]);
        let inst_at = |trace: &[u32], time: u32| trace[time as usize - 1] as usize;
        let between = giver.arrivals.partition_point(|&it| it < store.time)
            ..taker.departures.partition_point(|&it| it < load.time);
        // Without a barrier between the two, a flag or a lock has ordered them.
        let last = between.clone().last()?;
        let (mut track, mut time) = (self.born(store.inst as usize).filter(|_| self.completion.is_some()), store.time);
        let mut is_complete = |&barrier: &usize| {
            let arrival = giver.arrivals.get(barrier).copied().unwrap_or(giver.trace.len() as u32);
            for passed in std::mem::replace(&mut time, arrival - 1) + 1..arrival {
                track = track.and_then(|it| machine.after(it, inst_at(&giver.trace, passed)));
            }
            let effect = &machine.effects[inst_at(&giver.trace, arrival)];
            barrier >= giver.arrivals.len() || track.is_none_or(|it| !it.is_pending_at(effect, machine.rules))
        };
        let (first, line) = (between.clone().find(&mut is_complete), |at: usize| machine.function.insts[at].line);
        let Some(first) = first else {
            let (barrier, track) = (inst_at(&giver.trace, giver.arrivals[last]), track?);
            let mut hazard = Hazard::new(self.completion?, Some(store.inst as usize), barrier, Cause::Pending(track));
            hazard.path = (store.time..=giver.arrivals[last]).map(|it| inst_at(&giver.trace, it)).collect();
            hazard.notes.push((load.inst as usize, format!("{} here, after {}", deed(load, byte), deed(store, byte))));
            witness::confirm(machine, &Sequences::new(machine, options), &mut hazard).then_some(())?;
            let finding = Finding { launch: Some(describe(run.inputs)), ..Finding::new(machine, &hazard) };
            return Some((finding, Cure::Wait(barrier, track.own.weakest_wait(machine.rules))));
        };
        let (rule, ends, lines) =
            self.invalidate.filter(|_| !machine.meaning(load.inst as usize).is(Class::MissesFirstCache))?;
        if (taker.departures[first]..load.time).any(|it| machine.meaning(inst_at(&taker.trace, it)).is(ends)) {
            return None;
        }
        let ([producer, consumer], barrier) =
            ([store, load].map(|it| it.inst as usize), inst_at(&taker.trace, taker.departures[last]));
        let steps = vec![
            Remark::new(line(producer), deed(store, byte)),
            Remark::new(line(barrier), "no invalidate follows this barrier"),
            Remark::new(line(consumer), format!("{}, perhaps from its own cache", deed(load, byte))),
        ];
        let repair = format!("put `{}` behind line {}", lines.join("`, `"), line(barrier));
        Some((
            Finding::of_run(machine, rule, [producer, consumer], steps, repair, describe(run.inputs)),
            Cure::Invalidate(barrier, lines.to_vec()),
        ))
    }

    /// The hand-overs that fall short, in the first trial that has any.
    pub fn faults(&self, launches: &Launches, options: &Options) -> Vec<(Finding, Cure)> {
        let of_trial = |(trial, run): (usize, &Run)| {
            let all = robust(launches, (trial, run), |it| &it.handovers)
                .into_iter()
                .filter_map(|it| self.judge(run, it, options));
            Some(all.unique_by(|(it, _)| (it.line, it.rule.clone(), it.repair.clone())).collect_vec())
                .filter(|it| !it.is_empty())
        };
        launches.trials().take(GENERAL_TRIALS).find_map(of_trial).unwrap_or_default()
    }
}
