//! Finds a path on which a hazard occurs, and has the simulator replay it.

use crate::check::hazard::{Cause, Hazard};
use crate::check::machine::{Machine, Track};
use crate::check::sequences::{Encounter, PartialMatch, Sequences};
use crate::simulate;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use std::hash::Hash;
use std::iter::successors;
use waitless_ir::Inst;
use waitless_ir::spec::{CounterId, EventId, IdSet, OrderingId};

/// What a search learns from taking its state across an instruction.
pub enum Progress {
    /// This is the instruction sought.
    Arrived,
    /// The search goes on.
    Onward,
    /// Nothing is to be found this way.
    DeadEnd,
}

/// A block that a search has come to.
struct Visit {
    block: usize,
    /// The first instruction that runs in it.
    start: usize,
    parent: Option<usize>,
}

/// The instructions on a path with the fewest blocks from `from`, or the entry, to where `step` arrives.
pub fn search<S: Clone + Eq + Hash>(
    machine: &Machine,
    from: Option<usize>,
    state: S,
    mut step: impl FnMut(&mut S, usize) -> Progress,
) -> Option<Vec<usize>> {
    let blocks = &machine.function.blocks;
    let block = from.map_or(0, |from| machine.function.block_of(from));
    let mut visits = vec![Visit { block, start: from.map_or(blocks[0].insts.start, |from| from + 1), parent: None }];
    let (mut queue, mut seen) = (VecDeque::from([(0, state)]), FxHashSet::default());
    'visits: while let Some((visit, mut state)) = queue.pop_front() {
        let Visit { block, start, parent } = visits[visit];
        for index in start..blocks[block].insts.end {
            match step(&mut state, index) {
                Progress::Onward => {}
                Progress::DeadEnd => continue 'visits,
                Progress::Arrived => {
                    let earlier: Vec<_> = successors(parent, |&it| visits[it].parent).map(|it| &visits[it]).collect();
                    let passed = earlier.into_iter().rev().flat_map(|it| it.start..blocks[it.block].insts.end);
                    return Some(from.into_iter().chain(passed).chain(start..=index).collect());
                }
            }
        }
        for &next in blocks[block].successors.iter().filter(|&&next| seen.insert((next, state.clone()))) {
            queue.push_back((visits.len(), state.clone()));
            visits.push(Visit { block: next, start: blocks[next].insts.start, parent: Some(visit) });
        }
    }
    None
}

/// A path from a hazard's producer, or the entry, on which `event` is still pending at its consumer.
fn pending_path(machine: &Machine, hazard: &Hazard, event: EventId, owed: Option<OrderingId>) -> Option<Vec<usize>> {
    let (rules, &Hazard { producer, consumer, .. }) = (machine.rules, hazard);
    let born = producer.and_then(|producer| machine.born(producer).find(|it| it.own.event == event));
    search(machine, producer, born.unwrap_or(Track::foreign(event, rules)), |track, index| {
        let is_pending = track.is_pending_at(&machine.effects[index], rules);
        let is_lifted = || owed.is_some_and(|ordering| machine.meaning(index).is(rules.orderings[ordering].until));
        match machine.after(*track, index) {
            _ if is_pending && index == consumer => Progress::Arrived,
            Some(aged) if is_pending && !is_lifted() => {
                *track = aged;
                Progress::Onward
            }
            _ => Progress::DeadEnd,
        }
    })
}

/// What runs from an access that has upset a counter of `producer` up to just before it; empty if none has.
fn upsetting_path(machine: &Machine, producer: usize) -> Vec<usize> {
    let effect = &machine.effects[producer];
    let counters = effect.raises.iter().map(|event| machine.rules.events[event].counter);
    let upset: IdSet<CounterId> =
        counters.filter(|&it| effect.disordered.without(effect.disorders).contains(it)).collect();
    let meets = |counters: IdSet<CounterId>| counters.iter().any(|it| upset.contains(it));
    let from = |start: usize| {
        search(machine, Some(start), (), |(), index| match meets(machine.effects[index].disordered_after(upset)) {
            false => Progress::DeadEnd,
            _ if index == producer => Progress::Arrived,
            _ => Progress::Onward,
        })
    };
    let mut starts = machine.reachable().filter(|&it| meets(machine.effects[it].disorders));
    starts.find_map(from).map(|path| path[..path.len() - 1].to_vec()).unwrap_or_default()
}

fn sequence_path(machine: &Machine, sequences: &Sequences, hazard: &Hazard) -> Option<Vec<usize>> {
    let Cause::Sequence(sequence, missing) = hazard.cause else { return None };
    if machine.rules.sequences[sequence].steps.is_empty() {
        return Some(vec![hazard.consumer]);
    }
    let (start, mut matches) = (Inst::entry(machine.is_callable()), Vec::<PartialMatch>::new());
    let producer = hazard.producer.map_or(machine.rules.meaning(&start), |it| machine.meaning(it));
    sequences.produce(&mut matches, None, producer, &mut |_, _| true);
    matches.retain(|partial| partial.stage.sequence == sequence);
    search(machine, hazard.producer, matches, |matches, index| {
        let mut strikes = false;
        sequences.advance(matches, machine.meaning(index), &mut |_, outcome| {
            strikes |= index == hazard.consumer && matches!(outcome, Encounter::Strikes(short, ..) if short >= missing);
            true
        });
        match (strikes, matches.is_empty()) {
            (true, _) => Progress::Arrived,
            (_, true) => Progress::DeadEnd,
            _ => Progress::Onward,
        }
    })
}

/// Gives a hazard its path, unless it has one.
pub fn find_path(machine: &Machine, sequences: &Sequences, hazard: &mut Hazard) {
    if hazard.path.is_empty() {
        let path = match hazard.cause {
            Cause::Pending(track) => pending_path(machine, hazard, track.own.event, None),
            Cause::Owed(ordering, track) => pending_path(machine, hazard, track.own.event, Some(ordering)),
            Cause::Sequence(..) => sequence_path(machine, sequences, hazard),
        };
        hazard.path = path.unwrap_or_default();
    }
}

/// Gives a hazard its path, unless it has one, and says whether the simulator sees the hazard on it.
pub fn confirm(machine: &Machine, sequences: &Sequences, hazard: &mut Hazard) -> bool {
    find_path(machine, sequences, hazard);
    let producer = hazard.producer.filter(|_| hazard.cause.track().is_some());
    let lead = producer.map_or(Vec::new(), |producer| upsetting_path(machine, producer));
    let note = "while this may be pending, only a count of 0 is valid";
    hazard.notes.extend(lead.first().map(|&access| (access, note.into())));
    let cause = match hazard.cause {
        Cause::Pending(track) | Cause::Owed(_, track) => simulate::Unfinished::Event(track.own.event),
        Cause::Sequence(sequence, _) => simulate::Unfinished::Sequence(sequence),
    };
    let Hazard { rule, producer, consumer, ref path, .. } = *hazard;
    let witness = simulate::Witness { rule, producer, consumer, cause, path };
    simulate::replay(machine.function, machine.rules, &witness, &lead)
}
