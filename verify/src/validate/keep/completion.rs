//! Proves that whatever one function's waits complete before an instruction with an effect, another's complete too.
//!
//! A wait that no register needs may be a fence, or keep an access from being replayed with a later one. So wherever,
//! on some path, the first function has completed an event of any counter before such an instruction starts, the second
//! must have as well. Each event is followed through both functions at once, until the second has completed it.

use crate::check::hazard::Options;
use crate::check::machine::{Effect, Machine, Track};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use std::ops::Range;
use waitless_ir::{Class, Exit, Function, Trait};

/// An order that is lost, by the indices of its operations in the first function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lost {
    /// The operation that has to complete; none if the caller started it.
    pub first: Option<usize>,
    /// The operation that may now start before that; none if it lies behind the function's open end.
    pub second: Option<usize>,
}

/// What decides whether the order of two operations matters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    synchronises: bool,
    memories: u8,
    written: u8,
    route: u8,
    overtaken_by: u8,
    outlives_return: bool,
    returns: bool,
}

impl Kind {
    const ANY: Kind = Kind {
        synchronises: true,
        memories: 0,
        written: 0,
        route: 0,
        overtaken_by: 0,
        outlives_return: false,
        returns: false,
    };
    /// A load of memory that never changes. It matters only for what it holds, to what synchronises.
    const CONSTANT: Kind = Kind { synchronises: false, ..Kind::ANY };

    fn of(machine: &Machine, index: usize, options: &Options) -> Option<Kind> {
        let meaning = machine.meaning(index);
        let value = |test| meaning.value(test) as u8;
        // What never changes is the same whenever it is read.
        let is_constant = meaning.inst.memory.as_ref().is_some_and(|it| it.invariant)
            && value(Class::WrittenMemories) == 0
            && !meaning.is(Class::Synchronises);
        let is_access = meaning.is(Class::MemoryOperation);
        meaning.is(Class::AwaitsCompletion).then(|| match options.is_plain(meaning.inst) {
            _ if is_constant => Kind::CONSTANT,
            true if is_access && !meaning.is(Class::Synchronises) => Kind {
                synchronises: false,
                memories: value(Class::Memories),
                written: value(Class::WrittenMemories),
                route: value(Class::Route),
                overtaken_by: value(Class::OvertakenBy),
                ..Kind::ANY
            },
            _ => Kind {
                outlives_return: meaning.is(Class::OutlivesReturn),
                returns: meaning.is(Class::Leaves) && !meaning.inst.is(Trait::Call),
                ..Kind::ANY
            },
        })
    }

    /// Plain accesses matter to each other only if the later can overtake the earlier on its way to the same bytes.
    fn must_precede(self, later: Kind) -> bool {
        let may_collide = self.memories & later.written | self.written & later.memories != 0;
        later != Kind::CONSTANT && !(self.outlives_return && later.returns) && (self.synchronises || later.synchronises)
            || may_collide && self.overtaken_by & later.route != 0
    }
}

/// An operation that the second function may not have completed. `before` is none if the first one has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pair {
    kind: Kind,
    before: Option<Track>,
    after: Track,
}

/// A memory operation, by its index in each function.
#[derive(Clone, Copy)]
struct Operation {
    before: usize,
    after: usize,
    kind: Kind,
}

/// The instructions of a block that matter here.
struct Outline {
    /// Those with an effect on the counters, in each function.
    before: Vec<usize>,
    after: Vec<usize>,
    /// The memory operations in the first function's order.
    operations: Vec<Operation>,
    /// By the second function's order: each operation's index there, and the last index in the first up to it.
    latest: Vec<(usize, usize)>,
}

/// Follows a track through some instructions, to the one that finds it complete or else to what is left of it.
fn follow(machine: &Machine, active: &[usize], mut track: Track, saturates: bool) -> Result<Track, usize> {
    for &index in active {
        let effect = &machine.effects[index];
        if !track.survives(effect, machine.rules) {
            return Err(index);
        }
        let aged = track.aged(effect, machine.rules);
        track = aged.filter(|it| !(saturates && it.is_saturated(machine.rules))).ok_or(index + 1)?;
    }
    Ok(track)
}

struct Walk<'a> {
    before: &'a Machine<'a>,
    after: &'a Machine<'a>,
    outlines: Vec<Outline>,
}

impl Walk<'_> {
    /// Takes a pair through a block from these two instructions on. An error is the operation that comes too early.
    fn through(&self, block: usize, pair: Pair, from: [usize; 2]) -> Result<Option<Pair>, usize> {
        let outline = &self.outlines[block];
        let after =
            follow(self.after, &outline.after[outline.after.partition_point(|&it| it < from[1])..], pair.after, true);
        let done_after = after.err().unwrap_or(usize::MAX);
        let issued = outline.latest.partition_point(|&(index, _)| index < done_after);
        let exposed = outline.latest[..issued].last().map_or(0, |&(_, latest)| latest);
        let active = &outline.before[outline.before.partition_point(|&it| it < from[0])..];
        let active = &active[..active.partition_point(|&it| after.is_ok() || it <= exposed)];
        let before = pair.before.ok_or(0).and_then(|track| follow(self.before, active, track, false));
        if let Err(done) = before {
            let later = outline.operations[outline.operations.partition_point(|it| it.before < done)..].iter();
            let mut later = later.take_while(|it| it.before <= exposed);
            if let Some(early) = later.find(|it| it.after < done_after && pair.kind.must_precede(it.kind)) {
                return Err(early.before);
            }
        }
        Ok(after.ok().map(|after| Pair { before: before.ok(), after, ..pair }))
    }
}

/// An order that `after` loses, if there is one. The two have the same blocks, and `partner` gives the index in
/// `after` of each memory operation of `before` that is still there, which must lie in the same block.
/// `observers` are further instructions of `before` that count as having an effect.
pub fn lost_order(
    before: &Machine,
    after: &Machine,
    partner: impl Fn(usize) -> Option<usize>,
    observers: &[usize],
    options: &Options,
) -> Option<Lost> {
    let outline = |block: usize| {
        let active = |machine: &Machine| {
            machine.function.blocks[block].insts.clone().filter(|&it| !machine.effects[it].is_idle()).collect()
        };
        let issued =
            before.function.blocks[block].insts.clone().filter(|&it| !before.function.insts[it].is(Trait::Meta));
        let operation = |at: usize| {
            let kind = observers.contains(&at).then_some(Kind::ANY).or_else(|| Kind::of(before, at, options))?;
            let after = partner(at).filter(|it| after.function.blocks[block].insts.contains(it))?;
            Some(Operation { before: at, after, kind })
        };
        let operations = issued.filter_map(operation).collect_vec();
        let mut latest = operations.iter().map(|it| (it.after, it.before)).sorted().collect_vec();
        let mut last = 0;
        for (_, index) in &mut latest {
            last = last.max(*index);
            *index = last;
        }
        Outline { before: active(before), after: active(after), operations, latest }
    };
    let walk = Walk { before, after, outlines: (0..before.function.blocks.len()).map(outline).collect() };
    let rules = before.rules;
    let foreign = |after_call: bool| {
        let events =
            rules.events.iter_enumerated().filter(move |(_, it)| it.outlives_calls || it.is_access && !after_call);
        events.map(|(id, _)| Track::foreign(id, rules)).map(|it| Pair { kind: Kind::ANY, before: Some(it), after: it })
    };
    // Each entry is a block, a pair, where it enters that block in both functions, and the operation that it is.
    let mut work = Vec::new();
    for &block in before.graph.order.iter().rev() {
        for &Operation { before: first, after: partner, kind } in walk.outlines[block].operations.iter().rev() {
            let tracks =
                before.born(first).filter(|it| kind != Kind::CONSTANT || !rules.events[it.own.event].is_access);
            let twin = |track: Track| after.born(partner).find(|it| it.own.event == track.own.event);
            let pairs = tracks.filter_map(|track| Some(Pair { kind, before: Some(track), after: twin(track)? }));
            let left_by_callee = foreign(true).filter(|_| before.effects[first].calls);
            work.extend(pairs.chain(left_by_callee).map(|pair| (block, pair, [first + 1, partner + 1], Some(first))));
        }
    }
    work.extend(foreign(false).filter(|_| before.is_callable()).map(|pair| (0, pair, [0, 0], None)));
    let mut seen = FxHashSet::default();
    while let Some((block, pair, from, first)) = work.pop() {
        match walk.through(block, pair, from) {
            Err(second) => return Some(Lost { first, second: Some(second) }),
            Ok(None) => {}
            Ok(Some(Pair { before: None, .. })) if before.function.blocks[block].exit == Exit::Open => {
                return Some(Lost { first, second: None });
            }
            Ok(Some(pair)) => {
                let successors = before.graph.successors[block].iter().filter(|&&next| seen.insert((next, pair)));
                work.extend(successors.map(|&next| (next, pair, [0, 0], first)));
            }
        }
    }
    None
}

/// Whether an order is seen to be lost on the straight way through some instructions. `after` is `before` with weaker
/// waits in the same places. This is quick, and if it says no, an order may still be lost.
pub fn loses_order_within(before: &Machine, after: &Function, way: Range<usize>, options: &Options) -> bool {
    let rules = before.rules;
    let weakened = |at: usize| Effect { waits: rules.meaning_at(after, at).waits(), ..before.effects[at].clone() };
    let steps =
        way.map(|at| (at, weakened(at), Kind::of(before, at, options).filter(|_| !after.insts[at].is(Trait::Meta))));
    let steps = steps.filter(|(at, _, kind)| kind.is_some() || !before.effects[*at].is_idle()).collect_vec();
    steps.iter().enumerate().any(|(place, &(first, _, kind))| {
        let Some(kind) = kind.filter(|&it| it != Kind::CONSTANT) else { return false };
        before.born(first).any(|born| {
            let (mut old, mut new) = (Some(born), born);
            for (at, effect, later) in &steps[place + 1..] {
                old = old.filter(|it| it.survives(&before.effects[*at], rules));
                if new.survives(effect, rules) && old.is_none() && later.is_some_and(|it| kind.must_precede(it)) {
                    return true;
                }
                let Some(next) = new.after(effect, rules).filter(|it| !it.is_saturated(rules)) else { break };
                (old, new) = (old.and_then(|it| it.after(&before.effects[*at], rules)), next);
            }
            false
        })
    })
}
