//! A small reference simulator. It shares the spec with the checker, and none of its reasoning.
//!
//! It runs one concrete path, with a list of the operations in flight. They complete as late as the machine allows:
//! only when a wait or a full counter forces one to, and then whichever the caller chooses.

mod flight;
mod trace;
pub mod workgroup;

pub use flight::{Fault, Flight, Operation};

use rand::Rng;
use rand::seq::IndexedRandom;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use waitless_ir::spec::{Builtin, EventId, RuleId, SequenceId};
use waitless_ir::{Entry, Function, Mark, Rules};

/// Whether control can pass from each instruction to the next, starting at the entry if `from_entry`.
fn is_path(function: &Function, path: &[usize], from_entry: bool) -> bool {
    let leads_to = |blocks: &[usize], to: usize| {
        let (mut work, mut seen) = (blocks.to_vec(), FxHashSet::default());
        while let Some(block) = work.pop().map(|block| &function.blocks[block]) {
            match block.insts.is_empty() {
                true => work.extend(block.successors.iter().filter(|&&next| seen.insert(next))),
                false if block.insts.start == to => return true,
                false => {}
            }
        }
        false
    };
    let follows = |pair: &[usize]| {
        let block = &function.blocks[function.block_of(pair[0])];
        if pair[0] + 1 < block.insts.end { pair[1] == pair[0] + 1 } else { leads_to(&block.successors, pair[1]) }
    };
    path.first().is_some_and(|&first| !from_entry || leads_to(&[0], first)) && path.windows(2).all(follows)
}

/// What is not over at a witness's consumer.
#[derive(Clone, Copy)]
pub enum Unfinished {
    /// One of [`Rules::events`].
    Event(EventId),
    /// One of [`Rules::sequences`].
    Sequence(SequenceId),
}

/// A path on which a rule is said to be broken.
pub struct Witness<'w> {
    /// The rule.
    pub rule: RuleId,
    /// The instruction that starts the hazard; none if that lies before the function.
    pub producer: Option<usize>,
    /// The instruction before which it has to be over.
    pub consumer: usize,
    /// What is not over.
    pub cause: Unfinished,
    /// The instructions from the producer to the consumer, both included.
    pub path: &'w [usize],
}

/// Whether a hazard occurs on its path. `lead` is what runs before its producer.
pub fn replay(function: &Function, rules: &Rules, witness: &Witness, lead: &[usize]) -> bool {
    let path = [lead, witness.path].concat();
    let has_ends =
        path.last() == Some(&witness.consumer) && witness.producer.is_none_or(|it| witness.path.first() == Some(&it));
    if !has_ends || !is_path(function, &path, witness.producer.is_none()) {
        return false;
    }
    let event = match witness.cause {
        Unfinished::Sequence(at) => {
            let ends = trace::consumers(function, rules, &rules.sequences[at], &path, witness.producer.map(|_| 0));
            return ends.contains(&(path.len() - 1));
        }
        Unfinished::Event(event) => event,
    };
    let mut flight = Flight::new(function, rules, witness.producer.is_none() && function.entry == Entry::Callable);
    let birth = witness.producer.map_or(0, |_| lead.len() as u32 + 1);
    // What the witness needs pending is the last to complete.
    let mut choose = |ready: &[Operation]| {
        let worth = |at: &usize| (ready[*at].time == birth, ready[*at].event == event, ready[*at].upsets);
        (0..ready.len()).min_by_key(worth).unwrap_or(0)
    };
    for (time, &index) in (1..).zip(&path[..path.len() - 1]) {
        flight.wait(index, &mut choose);
        if time == birth || time == 1 || !function.insts[index].marked(Mark::MaySkip) {
            flight.issue(index, time, &mut choose);
        }
    }
    flight.wait(witness.consumer, &mut choose);
    // Whether two accesses meet is a matter of addresses, which z3's model or a run of the workgroup gives.
    let by_addresses = [Builtin::LdsCopy, Builtin::LdsHandover, Builtin::LdsReuse, Builtin::GlobalHandover];
    let is_by_addresses = rules.rules[witness.rule].builtin.is_some_and(|it| by_addresses.contains(&it));
    let mut witnesses = flight.pending().filter(|it| it.time == birth && it.event == event);
    witnesses.any(|operation| is_by_addresses || flight.broken_by(operation, witness.consumer).contains(&witness.rule))
}

/// The forbidden sequences that occur on a path from the entry.
fn sequence_faults(function: &Function, rules: &Rules, path: &[usize]) -> BTreeSet<Fault> {
    let mut faults = BTreeSet::new();
    for start in [None].into_iter().chain((0..path.len()).map(Some)) {
        for sequence in &rules.sequences {
            let consumers = trace::consumers(function, rules, sequence, path, start);
            faults.extend(consumers.into_iter().map(|at| (sequence.rule, path[at])));
        }
    }
    faults
}

/// The faults on a path from the entry, under every order of completion. LDS addresses are not simulated.
pub fn all_faults(function: &Function, rules: &Rules, path: &[usize]) -> BTreeSet<Fault> {
    let mut faults = sequence_faults(function, rules, path);
    let mut flights = vec![Flight::new(function, rules, function.entry == Entry::Callable)];
    for (time, &index) in (1..).zip(path) {
        flights = every_choice(&flights, |flight, choose| flight.wait(index, choose));
        faults.extend(flights.iter().flat_map(|flight| flight.faults(index)));
        let skipped = if function.insts[index].marked(Mark::MaySkip) { flights.clone() } else { Vec::new() };
        flights = every_choice(&flights, |flight, choose| flight.issue(index, time, choose));
        flights.extend(skipped);
    }
    faults
}

/// What `act` can make of the flights, over all the choices that it asks for.
fn every_choice<'a>(
    flights: &[Flight<'a>],
    act: impl Fn(&mut Flight<'a>, &mut dyn FnMut(&[Operation]) -> usize),
) -> Vec<Flight<'a>> {
    let (mut results, mut seen) = (Vec::new(), FxHashSet::default());
    for flight in flights {
        // A script lists the first choices; the run takes 0 from there on, and each other choice becomes a script.
        let mut scripts = vec![Vec::new()];
        let mut partial = FxHashSet::default();
        while let Some(mut script) = scripts.pop() {
            let (mut flight, mut made) = (flight.clone(), 0);
            let mut gone: Vec<Operation> = Vec::new();
            act(&mut flight, &mut |ready| {
                if made == script.len() {
                    if partial.insert(gone.clone()) {
                        scripts.extend((1..ready.len()).map(|other| [&script[..], &[other]].concat()));
                    }
                    script.push(0);
                }
                made += 1;
                gone.push(Operation { time: 0, ..ready[script[made - 1]].clone() });
                gone.sort();
                script[made - 1]
            });
            if seen.insert(flight.state()) {
                results.push(flight);
            }
        }
    }
    results
}

/// A random path from the entry, of at most `length` instructions.
pub fn random_path(function: &Function, length: usize, rng: &mut impl Rng) -> Vec<usize> {
    let blocks = std::iter::successors(Some(0), |&block| function.blocks[block].successors.choose(rng).copied());
    blocks.take(length).flat_map(|block| function.blocks[block].insts.clone()).take(length).collect()
}

/// The faults of pending operations on a path from the entry, with the slowest completions in a random order.
pub fn random_faults(function: &Function, rules: &Rules, path: &[usize], rng: &mut impl Rng) -> BTreeSet<Fault> {
    let (mut flight, mut faults) = (Flight::new(function, rules, function.entry == Entry::Callable), BTreeSet::new());
    let mut choose = |ready: &[Operation]| rng.random_range(0..ready.len());
    for (time, &index) in (1..).zip(path) {
        flight.wait(index, &mut choose);
        faults.extend(flight.faults(index));
        flight.issue(index, time, &mut choose);
    }
    faults
}
