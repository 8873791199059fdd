//! Proves that whatever one function's waits complete before an instruction with an effect, another's complete too.
//!
//! A wait that no register needs may be a fence, or keep an access from being replayed with a later one. So wherever,
//! on some path, the first function has completed an event of any counter before such an instruction starts, the second
//! must have as well. Each event is followed through both functions at once, until the second has completed it.

use crate::check::hazard::Options;
use crate::check::machine::{Machine, Track};
use rustc_hash::FxHashSet;
use waitless_ir::{Class, Exit, Trait};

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
}

impl Kind {
    const ANY: Kind = Kind { synchronises: true, memories: 0, written: 0, route: 0, overtaken_by: 0 };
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
        meaning.is(Class::AwaitsCompletion).then(|| match options.plain_accesses {
            _ if is_constant => Kind::CONSTANT,
            true if is_access && !meaning.is(Class::Synchronises) => Kind {
                synchronises: false,
                memories: value(Class::Memories),
                written: value(Class::WrittenMemories),
                route: value(Class::Route),
                overtaken_by: value(Class::OvertakenBy),
            },
            _ => Kind::ANY,
        })
    }

    /// Plain accesses matter to each other only if the later can overtake the earlier on its way to the same bytes.
    fn must_precede(self, later: Kind) -> bool {
        let may_collide = self.memories & later.written | self.written & later.memories != 0;
        later != Kind::CONSTANT && (self.synchronises || later.synchronises)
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

/// The instructions of a block that matter here.
struct Outline {
    /// Those with an effect on the counters, in each function.
    before: Vec<usize>,
    after: Vec<usize>,
    /// The memory operations in the first function's order, each with its index in both.
    operations: Vec<(usize, usize, Kind)>,
    /// By the second function's order: each operation's index there, and the last index in the first up to it.
    latest: Vec<(usize, usize)>,
}

/// Follows a track from instruction `from`, to the instruction that finds it complete or else to what is left of it.
fn follow(
    machine: &Machine,
    active: &[usize],
    from: usize,
    until: usize,
    mut track: Track,
    saturates: bool,
) -> Result<Track, usize> {
    for &index in active[active.partition_point(|&it| it < from)..].iter().take_while(|&&it| it <= until) {
        let effect = &machine.effects[index];
        if !track.survives(effect, machine.rules) {
            return Err(index);
        }
        track = track
            .aged(effect, machine.rules)
            .filter(|it| !(saturates && it.is_saturated(machine.rules)))
            .ok_or(index + 1)?;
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
    fn through(&self, block: usize, pair: Pair, from: (usize, usize)) -> Result<Option<Pair>, usize> {
        let outline = &self.outlines[block];
        let after = follow(self.after, &outline.after, from.1, usize::MAX, pair.after, true);
        let done_after = after.err().unwrap_or(usize::MAX);
        let exposed =
            outline.latest[..outline.latest.partition_point(|it| it.0 < done_after)].last().map_or(0, |it| it.1);
        let until = if after.is_ok() { usize::MAX } else { exposed };
        let before =
            pair.before.ok_or(0).and_then(|track| follow(self.before, &outline.before, from.0, until, track, false));
        if let Err(done) = before {
            let later = outline.operations[outline.operations.partition_point(|it| it.0 < done)..].iter();
            if let Some(early) =
                later.take_while(|it| it.0 <= exposed).find(|it| it.1 < done_after && pair.kind.must_precede(it.2))
            {
                return Err(early.0);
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
        let operations: Vec<_> = issued
            .filter_map(|it| {
                let kind = observers.contains(&it).then_some(Kind::ANY).or_else(|| Kind::of(before, it, options))?;
                Some((it, partner(it).filter(|at| after.function.blocks[block].insts.contains(at))?, kind))
            })
            .collect();
        let mut latest: Vec<(usize, usize)> = operations.iter().map(|it| (it.1, it.0)).collect();
        latest.sort_unstable();
        (1..latest.len()).for_each(|at| latest[at].1 = latest[at].1.max(latest[at - 1].1));
        Outline { before: active(before), after: active(after), operations, latest }
    };
    let walk = Walk { before, after, outlines: (0..before.function.blocks.len()).map(outline).collect() };
    let rules = before.rules;
    let foreign = |after_call: bool| {
        let events =
            rules.events.iter_enumerated().filter(move |(_, it)| it.outlives_calls || it.is_access && !after_call);
        events.map(|(id, _)| Track::foreign(id, rules)).map(|track| Pair {
            kind: Kind::ANY,
            before: Some(track),
            after: track,
        })
    };
    // Each entry is a block, a pair, where it enters that block in both functions, and the operation that it is.
    let mut work = Vec::new();
    for &block in before.graph.order.iter().rev() {
        for &(first, partner, kind) in walk.outlines[block].operations.iter().rev() {
            let tracks =
                before.born(first).filter(|it| kind != Kind::CONSTANT || !rules.events[it.own.event].is_access);
            let pair = |track: Track| {
                Some(Pair {
                    kind,
                    before: Some(track),
                    after: after.born(partner).find(|it| it.own.event == track.own.event)?,
                })
            };
            let left_by_callee = foreign(true).filter(|_| before.effects[first].calls);
            work.extend(
                tracks
                    .filter_map(pair)
                    .chain(left_by_callee)
                    .map(|pair| (block, pair, (first + 1, partner + 1), Some(first))),
            );
        }
    }
    work.extend(foreign(false).filter(|_| before.is_callable()).map(|pair| (0, pair, (0, 0), None)));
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
                work.extend(successors.map(|&next| (next, pair, (0, 0), first)));
            }
        }
    }
    None
}
