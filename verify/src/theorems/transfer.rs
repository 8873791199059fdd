//! The checker's transfer and join rules are sound for the machine.
//!
//! No rule is written out a second time. The functions of [`Track`], [`Effect`] and [`Sequences`] are called on every
//! age, count and distance, and the tables of their answers go into the formulas. Birth, step and join together are an
//! induction over all paths of all programs.

use super::passes::backward::Probe;
use super::proof::{Job, Proof};
use super::queue::Queue;
use super::terms::{Arena, Num, Table, Truth, all};
use crate::check::machine::{Aged, Effect, Track};
use crate::check::sequences::{self, PartialMatch, Sequences};
use crate::{Machine, Options};
use itertools::{Itertools, iproduct};
use std::collections::HashSet;
use std::sync::Arc;
use waitless_ir::spec::{Event, EventId, IdSet};
use waitless_ir::{Class, Inst, Result, Rules};

/// In a table, the age of an event that can be overtaken.
const AGELESS: i64 = -1;
/// In a table, an event that the checker takes for complete.
const GONE: i64 = -2;

/// About three times what any built-in rule needs.
const LONGEST_DISTANCE: i64 = 64;

const STALLS: &str = "issue stalls while a counter is full";

pub(super) fn jobs(rules: &Arc<Rules>) -> Vec<Job<'static>> {
    let job = |subject: &str, prove: fn(&Rules, &mut Proof) -> Result<()>| {
        let rules = rules.clone();
        Job::new(format!("transfer/{}/{subject}", rules.target), move |proof| prove(&rules, proof))
    };
    let mut jobs = vec![job("birth", birth), job("step", step), job("join", join), job("weakest-wait", weakest_wait)];
    jobs.extend(Probe::new(rules).map(|_| job("distance", distance)));
    jobs
}

/// The set that holds a counter or an event if `bit` is not 0.
fn set_of<I: index_vec::Idx>(id: I, bit: i64) -> IdSet<I> {
    (bit != 0).then_some(id).into_iter().collect()
}

fn capacity(event: &Event, rules: &Rules) -> u8 {
    rules.counters[event.counter].capacity
}

fn track(event: EventId, age: i64) -> Track {
    Track { own: Aged { event, age: u8::try_from(age).ok() }, leader: None }
}

fn age_of(track: Option<Track>) -> i64 {
    track.map_or(GONE, |track| track.own.age.map_or(AGELESS, i64::from))
}

/// What the checker means by an age.
fn describes(age: Num, queue: Queue) -> Truth {
    queue.pending.implies(age.is(AGELESS) | age.ge(0) & queue.intact & queue.younger().ge(age))
}

/// Any state of an event's counter.
fn any_queue(event: &Event, rules: &Rules, facts: &mut Vec<Truth>) -> Queue {
    Queue::any(capacity(event, rules), Truth::any("intact") & event.queue.is_some(), facts)
}

/// An effect that waits for `count` on an event's counter, unless that is its capacity, and for 0 on all others.
fn waiting(effect: &Effect, event: &Event, count: i64, rules: &Rules) -> Effect {
    let others = rules.counters.indices().filter(|&it| it != event.counter).map(|counter| (counter, 0));
    let own = (count < capacity(event, rules).into()).then_some((event.counter, count as u8));
    Effect { waits: own.into_iter().chain(others).collect(), ..effect.clone() }
}

fn birth(rules: &Rules, proof: &mut Proof) -> Result<()> {
    let claim = "The age with which an event starts is true, whether this function raises it or another, \
        and a counter counts as disordered for as long as a disordering access may be pending.";
    proof.states(claim, "every event, every count, and every state of the machine");
    for (id, event) in rules.events.iter_enumerated() {
        let _terms = Arena::open();
        let mut facts = Vec::new();
        let raising = Effect { raises: set_of(id, 1), ..Effect::default() };
        let effect = |disordered: i64| Effect { disordered: set_of(event.counter, disordered), ..raising.clone() };
        let born = Table::of(0..=0, 0..=1, |_, disordered| age_of(Some(Track::born(id, &effect(disordered), rules))));
        let (before, flagged) = (any_queue(event, rules, &mut facts), Truth::any("flagged"));
        facts.push((!flagged & event.queue.is_some()).implies(before.intact));
        let issued = before.issue(1.into(), 0.into(), false.into(), &mut facts).watch_newest(true.into());
        let foreign = any_queue(event, rules, &mut facts);
        facts.push(Truth::from(event.queue.is_some() && !rules.may_disorder(event.counter)).implies(foreign.intact));
        let is_true = describes(born.at(0.into(), flagged.count()), issued)
            & describes(age_of(Some(Track::foreign(id, rules))).into(), foreign);
        proof.shows(&format!("{} starts with a true age", event.name), all(facts), is_true);
    }
    for event in rules.events.iter().unique_by(|event| event.counter) {
        let _terms = Arena::open();
        // The watched operation is the disordering access. A row's two bits: flagged before, and disorders itself.
        let mut facts = Vec::new();
        let flags = Table::of(0..=3, 0..=capacity(event, rules).into(), |row, count| {
            let effect = Effect { disorders: set_of(event.counter, row >> 1), ..Effect::default() };
            let after = waiting(&effect, event, count, rules).disordered_after(set_of(event.counter, row & 1));
            after.contains(event.counter).into()
        });
        let (row, count, before) = (Num::any("row"), Num::any("count"), any_queue(event, rules, &mut facts));
        facts.extend([flags.covers(row, count), before.pending.implies(row.is(1) | row.is(3))]);
        let is_pending = before.wait(count, &mut facts).pending | row.ge(2);
        let name = &rules.counters[event.counter].name;
        proof.shows(&format!("{name} stays disordered"), all(facts), is_pending.implies(flags.at(row, count).is(1)));
    }
    Ok(())
}

fn step(rules: &Rules, proof: &mut Proof) -> Result<()> {
    let claim =
        "If an event's age is true before an instruction, then after it the event is complete or its new age is true.";
    let bounds = "every event, age and count, and every state of the machine; an instruction that raises any event or none, \
        that may disorder, be skipped, end the event or call";
    proof.states(claim, bounds);
    proof.assumes(STALLS);
    proof.assumes(
        "a call completes the events that do not outlive calls, and an instruction those that the spec says it ends",
    );
    let mut proved = HashSet::new();
    for (id, event) in rules.events.iter_enumerated() {
        let most = capacity(event, rules);
        let raised = rules.events.iter_enumerated().map(Some).chain([None]);
        let shapes = iproduct!(raised, [false, true], [false, true]).map(|(raised, upsets, may_skip)| {
            let (raises, disorders) =
                (raised.iter().map(|&(id, _)| id).collect(), set_of(event.counter, upsets.into()));
            (raised.map(|(_, event)| event), Effect { raises, disorders, may_skip, ..Effect::default() })
        });
        let specials =
            [Effect { calls: true, ..Effect::default() }, Effect { ends: set_of(id, 1), ..Effect::default() }];
        for (raised, effect) in shapes.chain(specials.map(|effect| (None, effect))) {
            let rows: Vec<Effect> = (0..=most).map(|count| waiting(&effect, event, count.into(), rules)).collect();
            let after = |count: i64, age| age_of(track(id, age).after(&rows[count as usize], rules));
            let table = Table::of(0..=most.into(), AGELESS..=most.into(), after);
            let counted = raised.filter(|it| it.counter == event.counter);
            let (own, other) =
                (counted.is_some_and(|it| it.queue == event.queue), counted.is_some_and(|it| it.queue != event.queue));
            let ends = !effect.ends.is_empty() || effect.calls && !event.outlives_calls;
            let upsets = !effect.disorders.is_empty() || effect.calls && rules.may_disorder(event.counter);
            let has_queue = event.queue.is_some();
            if !proved.insert((table.clone(), [own, other, ends, upsets, has_queue, effect.may_skip, effect.calls])) {
                continue;
            }
            let _terms = Arena::open();
            let (mut facts, count, age) = (Vec::new(), Num::any("count"), Num::any("age"));
            let before = any_queue(event, rules, &mut facts);
            facts.extend([table.covers(count, age), describes(age, before)]);
            let runs = (Truth::any("runs") | !effect.may_skip).count();
            let issued = |is_raised: bool, facts: &mut Vec<Truth>| {
                let by_callee = Num::any("issued_by_callee");
                facts.push(by_callee.ge(0));
                if effect.calls { by_callee } else { Truth::from(is_raised).pick(runs, 0) }
            };
            let (own, other) = (issued(own, &mut facts), issued(other, &mut facts));
            let after = before.wait(count, &mut facts).issue(own, other, upsets.into(), &mut facts);
            facts.push(!(after.pending & ends));
            let by = raised.map_or(if effect.calls { "a call" } else { "no event" }, |it| &it.name);
            let (name, may_skip) = (&event.name, effect.may_skip);
            let step =
                format!("the age of {name} stays true across {by} (disorders: {upsets}, may be skipped: {may_skip})");
            if let Some(model) = proof.shows(&step, all(facts), describes(table.at(count, age), after)) {
                proof.note(format!("at age {} and count {}", model.number(age), model.number(count)));
            }
        }
    }
    Ok(())
}

fn join(rules: &Rules, proof: &mut Proof) -> Result<()> {
    let claim =
        "A join drops an age only for one that covers it, and a covering age is true whenever the covered one is.";
    proof.states(claim, "every event, every two ages, and every state of the machine");
    let mut proved = HashSet::new();
    for (id, event) in rules.events.iter_enumerated() {
        let ages = AGELESS..=capacity(event, rules).into();
        let table = Table::of(ages.clone(), ages, |kept, dropped| track(id, kept).covers(track(id, dropped)).into());
        if rules.events.indices().any(|other| other != id && track(id, AGELESS).covers(track(other, 0))) {
            proof.refute(format!("{} covers another event", event.name));
        }
        if proved.insert((table.clone(), event.queue.is_some())) {
            let _terms = Arena::open();
            let (mut facts, kept, dropped) = (Vec::new(), Num::any("kept"), Num::any("dropped"));
            let queue = any_queue(event, rules, &mut facts);
            facts.extend([table.covers(kept, dropped), table.at(kept, dropped).is(1)]);
            facts.extend([describes(dropped, queue), queue.pending]);
            proof.shows(&format!("a covering age of {} is true", event.name), all(facts), describes(kept, queue));
        }
    }
    Ok(())
}

fn weakest_wait(rules: &Rules, proof: &mut Proof) -> Result<()> {
    let claim = "The wait that a report proposes completes the event, and an event at a saturated age is complete.";
    proof.states(claim, "every event and age, and every state of the machine");
    proof.assumes(STALLS);
    for (id, event) in rules.events.iter_enumerated() {
        let table = Table::of(0..=1, AGELESS..=capacity(event, rules).into(), |row, age| {
            match (row, track(id, age).own.weakest_wait(rules)) {
                (0, (counter, count)) => {
                    if counter == event.counter {
                        count.into()
                    } else {
                        255
                    }
                }
                _ => track(id, age).is_saturated(rules).into(),
            }
        });
        let _terms = Arena::open();
        let (mut facts, age) = (Vec::new(), Num::any("age"));
        let before = any_queue(event, rules, &mut facts);
        facts.extend([table.covers(0.into(), age), describes(age, before), before.pending]);
        let after = before.wait(table.at(0.into(), age), &mut facts);
        let (given, claim) = (all(facts), !after.pending & table.at(1.into(), age).is(0));
        proof.shows(&format!("the wait completes {}", event.name), given, claim);
    }
    Ok(())
}

fn distance(rules: &Rules, proof: &mut Proof) -> Result<()> {
    let claim = "The checker never takes a hazard for nearer its end than it is, across an instruction or a join.";
    let across = "across s_nop of every length, another instruction and a label";
    proof.states(claim, format!("every distance up to {LONGEST_DISTANCE}, {across}"));
    let Some(probe) = Probe::new(rules) else { return Ok(()) };
    let function = probe.function(rules);
    let sequences = Sequences::new(&Machine::new(&function, rules), &Options::default());
    let partial = |missing: i64| PartialMatch { needs: missing as u8, passed: 0, ..probe.partial };
    let left = |matches: &[PartialMatch]| {
        matches.iter().find(|it| it.stage == probe.partial.stage).map_or(0, |it| it.missing().into())
    };
    let longest = rules.meaning(&function.insts[0]).value(Class::LongestNop);
    // The row is the number of wait states that the instruction supplies.
    let filler = |states: i64| match states {
        0 => Ok(Inst::new(waitless_ir::Opcode::known("DBG_LABEL"), 0)),
        _ => Inst::parse(&format!("s_nop {}", states - 1), rules),
    };
    let mut fillers: Vec<Inst> = (0..=longest).map(filler).try_collect()?;
    fillers.push(probe.filler.clone());
    let finite = 1..=LONGEST_DISTANCE;
    let steps = Table::of(0..=longest + 1, finite.clone(), |row, missing| {
        let mut matches = vec![partial(missing)];
        sequences.advance(&mut matches, rules.meaning(&fillers[row as usize]), &mut |_, _| true);
        left(&matches)
    });
    let joins = Table::of(finite.clone(), finite, |one, other| {
        let mut matches = vec![partial(one)];
        sequences::join(&mut matches, &[partial(other)]);
        left(&matches)
    });
    let [now, harmless, row, missing, other] = ["now", "harmless", "row", "missing", "other"].map(Num::any);
    let later = now + row.gt(longest).pick(1, row);
    let given = steps.covers(row, missing) & harmless.le(now + missing);
    proof.shows("a step keeps the missing distance true", given, harmless.le(later + steps.at(row, missing)));
    let given = joins.covers(missing, other) & (harmless.le(now + missing) | harmless.le(now + other));
    proof.shows("a join keeps the missing distance true", given, harmless.le(now + joins.at(missing, other)));
    Ok(())
}
