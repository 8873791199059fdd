//! Follows each LDS operation through the unfolding for as long as it may be pending.

use super::layout::{AccessId, Layout, Trail};
use super::meeting::Stop;
use super::overlap::{TouchId, Waves};
use super::study::Kind;
use super::walk::Walk;
use crate::check::hazard::{Cause, Doubt, Found, Hazard, Options};
use crate::check::machine::{Machine, Track};
use crate::symbolic::{Effort, Program};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use waitless_ir::spec::{Builtin, RuleId};
use waitless_ir::{Class, Function};

/// An instruction that waits, raises an event, touches LDS or is a barrier.
struct Step {
    at: usize,
    kind: Option<Kind>,
    /// The event of its access to LDS, if a rule asks about it.
    born: Option<Track>,
    arrives: bool,
    leaves: bool,
}

/// The steps of each block, and the rules that are checked.
pub struct Steps {
    blocks: Vec<Vec<Step>>,
    copy: Option<RuleId>,
    /// The rules for a read and for a write that is pending at a barrier.
    barrier: [Option<RuleId>; 2],
}

/// An operation that may be pending.
#[derive(Clone, Copy)]
struct Token {
    kind: Kind,
    track: Track,
    producer: usize,
}

impl Steps {
    /// Whether a function has a copy, or else both a barrier and an access to LDS.
    pub fn may_be_needed(machine: &Machine) -> bool {
        let mut accesses = machine.meanings().filter_map(|it| it.lds_access()).peekable();
        let has_barrier = || machine.meanings().any(|it| it.is(Class::BarrierArrive));
        accesses.peek().is_some() && (accesses.any(|it| it.copy) || has_barrier())
    }

    /// The steps of a function, unless nothing can be in flight where a rule cares.
    pub fn new(machine: &Machine, options: &Options) -> Option<Steps> {
        let (function, rules) = (machine.function, machine.rules);
        let rule = |builtin| rules.builtin(builtin).filter(|&rule| options.checks(rule, rules));
        let (copy, barrier) = (rule(Builtin::LdsCopy), [rule(Builtin::LdsReuse), rule(Builtin::LdsHandover)]);
        let step = |at: usize| {
            let meaning = machine.meaning(at);
            let kind = Kind::of(meaning);
            let has_rule = |it: Kind| it.is_copy && copy.is_some() || barrier[usize::from(it.writes)].is_some();
            let is_asked = kind.is_some_and(|it| it.entry.is_some() && !it.seems_global && has_rule(it));
            let born = is_asked.then(|| machine.last_access(at)).flatten();
            let (arrives, leaves) = (meaning.is(Class::BarrierArrive), meaning.is(Class::BarrierLeave));
            let matters = kind.is_some() || arrives || leaves || !machine.effects[at].is_idle();
            matters.then_some(Step { at, kind, born, arrives, leaves })
        };
        let blocks = function.blocks.iter().map(|block| block.insts.clone().filter_map(step).collect()).collect();
        let steps = Steps { blocks, copy, barrier };
        let mut is_needed = false;
        steps.suspects(machine, |_| is_needed = true);
        is_needed.then_some(steps)
    }

    /// The rule that a step breaks if an operation is still pending there, and the bytes overlap.
    fn rule(&self, machine: &Machine, pending: Kind, track: Track, step: &Step) -> Option<RuleId> {
        if !track.survives(&machine.effects[step.at], machine.rules) {
            return None;
        }
        let Some(later) = step.kind else { return self.barrier[usize::from(pending.writes)].filter(|_| step.arrives) };
        let keeps_order = match later.entry {
            None => !machine.rules.events[track.own.event].outlives_calls,
            entry => pending.in_order && entry == pending.entry,
        };
        self.copy.filter(|_| pending.is_copy && (pending.writes || later.writes) && !keeps_order)
    }

    /// Finds where the youngest operation of each kind may be pending and a rule cares, whatever the addresses.
    fn suspects(&self, machine: &Machine, mut suspect: impl FnMut(Hazard)) {
        let add = |tokens: &mut Vec<Token>, new: Token| {
            let covers = |this: Token, that: Token| {
                let (own, other) = (this.track.own, that.track.own);
                this.kind == that.kind && own.event == other.event && own.age <= other.age
            };
            let is_new = !tokens.iter().any(|&old| covers(old, new));
            tokens.retain(|&old| !(is_new && covers(new, old)));
            tokens.extend(is_new.then_some(new));
            is_new
        };
        let flow = |block: usize, before: &Vec<Token>| {
            let mut tokens = before.clone();
            for step in &self.blocks[block] {
                tokens.retain_mut(|Token { kind, track, producer }| {
                    if let Some(rule) = self.rule(machine, *kind, *track, step) {
                        suspect(Hazard::new(rule, Some(*producer), step.at, Cause::Pending(*track)));
                    }
                    machine.after(*track, step.at).map(|aged| *track = aged).is_some()
                });
                if let Some((kind, track)) = step.kind.zip(step.born) {
                    add(&mut tokens, Token { kind, track, producer: step.at });
                }
            }
            tokens
        };
        machine.graph.solve(Vec::new(), flow, |known, more| more.iter().filter(|&&it| add(known, it)).count() > 0);
    }

    /// Whether anything may be in flight at a barrier.
    pub fn reaches_barrier(&self, machine: &Machine) -> bool {
        let mut reaches = false;
        self.suspects(machine, |it| reaches |= self.barrier.contains(&Some(it.rule)));
        reaches
    }

    /// Reports every suspect as undecided.
    pub fn give_up(&self, machine: &Machine, reason: &str, found: &mut Found) {
        self.suspects(machine, |it| found.hazards.push(Hazard { doubt: Some(Doubt::Other(reason.into())), ..it }));
    }
}

/// The other wave's side of a conflict at a barrier.
pub struct Across {
    /// The barriers at which the two waves meet.
    pub stops: [Stop; 2],
    /// The places from its barrier to its access; empty if the pairing of barriers is not known.
    pub places: Vec<usize>,
}

/// An access that may touch the bytes of a pending operation.
pub struct Overlap {
    pub second: AccessId,
    pub waves: Waves,
    pub across: Option<Across>,
    /// Whether alias scopes keep the two apart, though their addresses do not.
    pub is_scoped: bool,
}

/// An operation that may be pending while bytes that it may touch are accessed.
pub struct Conflict {
    pub rule: RuleId,
    /// The operation's instruction, and the one before which it has to be over.
    pub producer: usize,
    pub consumer: usize,
    pub track: Track,
    pub is_copy: bool,
    pub first: AccessId,
    /// The places from the producer to the consumer.
    pub places: Vec<usize>,
    pub overlap: Overlap,
}

impl Conflict {
    /// The instructions from the producer to the consumer.
    pub fn instructions(&self, function: &Function, layout: &Layout) -> Vec<usize> {
        let run = |(position, &place): (usize, &usize)| {
            let insts = &function.blocks[layout.unfolding.places[place].block].insts;
            let start = if position == 0 { self.producer } else { insts.start };
            start..if position + 1 == self.places.len() { self.consumer + 1 } else { insts.end }
        };
        self.places.iter().enumerate().flat_map(run).collect()
    }
}

/// What following the operations has shown.
#[derive(Default)]
pub struct Flights {
    pub conflicts: Vec<Conflict>,
    /// Whether an operation was dismissed as its counter is full, or by alias scopes.
    pub saturates: bool,
    pub trusts_scopes: bool,
    /// Whether one was pending at a barrier.
    pub meets: bool,
}

/// The accesses that a wave makes after a barrier and before the next, each with its visit in the walk.
struct Phase {
    walk: Walk<bool>,
    accesses: Vec<(AccessId, usize)>,
}

struct Follower<'f> {
    machine: &'f Machine<'f>,
    steps: &'f Steps,
    program: &'f Program,
    layout: &'f mut Layout,
    indices: &'f [usize],
    effort: Effort,
    phases: FxHashMap<(u32, Stop, bool), Rc<Phase>>,
    /// The youngest age at which each producer and consumer have a conflict.
    worst: FxHashMap<(usize, usize, bool), Option<u8>>,
    /// The places at which a class of waves has been followed with a producer's bytes pending, and no trail.
    explored: FxHashSet<(u32, usize, TouchId, usize, Track)>,
    flights: Flights,
}

impl Flights {
    /// Follows every operation. `indices` has the function's index of each instruction of the study.
    pub fn follow(
        machine: &Machine,
        steps: &Steps,
        program: &Program,
        layout: &mut Layout,
        indices: &[usize],
        effort: Effort,
    ) -> Flights {
        let (phases, worst, explored, flights) = Default::default();
        let mut follower =
            Follower { machine, steps, program, layout, indices, effort, phases, worst, explored, flights };
        for class in follower.layout.classes.clone() {
            let (mut reached, mut visit) = (Walk::new(class, 0, 0, (), false), 0);
            while let Some(place) = reached.visits.get(visit).map(|it| it.place) {
                for (step, access) in follower.steps_of(place, 0) {
                    if let Some((first, born)) = access.zip(step.born) {
                        follower.follow(class, step.at, first, born);
                    }
                }
                reached.go_on(follower.layout, visit, ());
                visit += 1;
            }
        }
        follower.flights
    }
}

impl<'f> Follower<'f> {
    /// The steps of a place from an instruction on, each with its access.
    fn steps_of(&self, place: usize, from: usize) -> impl Iterator<Item = (&'f Step, Option<AccessId>)> + use<'f> {
        let steps = &self.steps.blocks[self.layout.unfolding.places[place].block];
        let mut next = self.layout.accesses[place].partition_point(|it| self.indices[it.inst] < from);
        steps[steps.partition_point(|it| it.at < from)..].iter().map(move |step| {
            next += usize::from(step.kind.is_some());
            (step, step.kind.map(|_| AccessId { place, number: next - 1 }))
        })
    }

    fn follow(&mut self, class: u32, producer: usize, first: AccessId, born: Track) {
        let (machine, access) = (self.machine, self.layout.access(first));
        // The trips between two accesses matter only to z3.
        let moves = !self.layout.overlaps.is_spent(self.effort) && self.layout.moves(self.program, access.touch);
        let (kind, touch) = (access.kind, access.touch);
        let (mut walk, mut next) = (Walk::new(class, first.place, producer + 1, born, moves), 0..);
        'visits: while let Some((visit, here)) = next.next().and_then(|visit| Some((visit, walk.visits.get(visit)?))) {
            let (mut track, trail, place) = (here.state, here.trail.clone(), here.place);
            if visit > 0 && trail.0.is_none() && !self.explored.insert((class, producer, touch, place, track)) {
                continue;
            }
            for (step, second) in self.steps_of(place, here.from) {
                let consumer = step.at;
                if let Some(rule) = self.steps.rule(machine, kind, track, step) {
                    if track.is_saturated(machine.rules) {
                        self.flights.saturates = true;
                        continue 'visits;
                    }
                    let stop = || Stop { place, inst: self.indices.partition_point(|&it| it < consumer) };
                    let found = match second {
                        Some(second) => self.overlap(first, second, &trail, Waves::One(class)),
                        None => self.meet(class, first, stop(), &trail),
                    };
                    if let Some(overlap @ Overlap { is_scoped, .. }) = found {
                        let key = (producer, consumer, is_scoped);
                        if self.worst.get(&key).is_none_or(|&age| track.own.age < age) {
                            self.worst.insert(key, track.own.age);
                            let (places, is_copy) = (walk.places(visit), kind.is_copy);
                            let new = Conflict { rule, producer, consumer, track, is_copy, first, places, overlap };
                            self.flights.conflicts.push(new);
                        }
                        // The wait that mends an error here also mends those further on.
                        if !is_scoped && machine.rules.is_error(rule) && (kind.writes || second.is_some()) {
                            continue 'visits;
                        }
                    }
                }
                let Some(aged) = machine.after(track, step.at) else { continue 'visits };
                track = aged;
            }
            walk.go_on(self.layout, visit, track);
        }
    }

    /// Whether two accesses may overlap. Only addresses that are known overrule their alias scopes.
    fn overlap(&mut self, first: AccessId, second: AccessId, trail: &Trail, waves: Waves) -> Option<Overlap> {
        let accesses = [first, second].map(|it| self.layout.access(it));
        let [own, other] = accesses.map(|it| self.machine.function.insts[self.indices[it.inst]].memory.as_deref());
        let is_scoped = own.zip(other).is_some_and(|(own, other)| own.is_apart_from(other));
        let [this, that] = accesses.map(|it| it.touch);
        if is_scoped && !(self.layout.overlaps.is_closed(this) && self.layout.overlaps.is_closed(that)) {
            self.flights.trusts_scopes = true;
            return None;
        }
        let may_overlap = self.layout.may_overlap(self.program, [this, that], trail, waves, self.effort);
        may_overlap.then_some(Overlap { second, waves, across: None, is_scoped })
    }

    /// An access of another wave, after the barrier at `stop`, that may overlap `first`. One whose address is modelled
    /// comes first, as only that can give a witness.
    fn meet(&mut self, class: u32, first: AccessId, stop: Stop, trail: &Trail) -> Option<Overlap> {
        self.flights.meets = true;
        let (writes, is_followed) =
            (self.layout.access(first).kind.writes, trail.0.is_some() && self.layout.meetings.in_lockstep);
        let (mut scoped, mut vague) = (None, None);
        for (other, partner) in self.layout.meetings.partners(class, stop).to_vec() {
            let (phase, waves) = (self.phase(other, partner, is_followed), Waves::Two(class, other));
            for &(second, visit) in &phase.accesses {
                let whole = phase.walk.visits[visit].trail.0.as_ref().map_or(Trail(None), |more| trail.extended(more));
                let is_vague = self.layout.overlaps.is_approximate(self.layout.access(second).touch);
                let conflicts = (writes || self.layout.access(second).kind.writes) && !(is_vague && vague.is_some());
                let found = conflicts.then(|| self.overlap(first, second, &whole, waves));
                let Some(mut found) = found.flatten() else { continue };
                found.across = Some(Across { stops: [stop, partner], places: phase.walk.places(visit) });
                match (found.is_scoped, is_vague) {
                    (true, _) => scoped = scoped.or(Some(found)),
                    (false, true) => vague = Some(found),
                    (false, false) => return Some(found),
                }
            }
        }
        if vague.is_some() || !self.layout.meetings.is_open {
            return vague.or(scoped);
        }
        let ids = |(place, all): (usize, &Vec<_>)| (0..all.len()).map(move |number| AccessId { place, number });
        let all: Vec<AccessId> = self.layout.accesses.iter().enumerate().flat_map(ids).collect();
        let found = all.into_iter().find_map(|second| {
            let conflicts = writes || self.layout.access(second).kind.writes;
            let found = conflicts.then(|| self.overlap(first, second, &Trail(None), Waves::Two(class, u32::MAX)));
            found?.filter(|it| !it.is_scoped)
        });
        found.map(|it| Overlap { across: Some(Across { stops: [stop; 2], places: Vec::new() }), ..it }).or(scoped)
    }

    fn phase(&mut self, class: u32, stop: Stop, is_followed: bool) -> Rc<Phase> {
        if let Some(phase) = self.phases.get(&(class, stop, is_followed)) {
            return phase.clone();
        }
        let (mut walk, mut accesses, mut next) =
            (Walk::new(class, stop.place, self.indices[stop.inst], false, is_followed), Vec::new(), 0..);
        'visits: while let Some((visit, here)) = next.next().and_then(|visit| Some((visit, walk.visits.get(visit)?))) {
            let mut has_left = here.state;
            for (step, access) in self.steps_of(here.place, here.from) {
                if step.leaves && std::mem::replace(&mut has_left, true) {
                    continue 'visits;
                }
                let access = access.filter(|&it| has_left && !self.layout.access(it).kind.seems_global);
                accesses.extend(access.map(|access| (access, visit)));
            }
            walk.go_on(self.layout, visit, has_left);
        }
        self.phases.entry((class, stop, is_followed)).or_insert(Rc::new(Phase { walk, accesses })).clone()
    }
}
