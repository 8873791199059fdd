//! One way to break a rule: instructions that follow each other, and the cure that belongs before the last.

use super::program::{Line, MARK, Program};
use super::samples::{Op, Samples};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use waitless_ir::Trait;
use waitless_ir::spec::{Counts, EventId, FOREVER, IdSet, OrderingId, Repair, RuleId, Sequence, SequenceId};
use waitless_verify::check::machine::Effect;
use waitless_verify::{Cause, Hazard, Machine, Options, hazards};

/// How many choices of samples are tried for one scenario, in search of one that disturbs no other rule.
const TRIES: usize = 24;

/// The part of the spec that a scenario comes from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// A sequence, and the distance that is missing if nothing stands before its consumer.
    Sequence(SequenceId, u8),
    /// These events must complete, which these counts see to; and the ordering obligation that asks it, if one does.
    Pending(IdSet<EventId>, Counts, Option<OrderingId>),
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub rule: RuleId,
    pub origin: Origin,
    /// What stands before the place of the cure.
    pub before: Vec<Op>,
    /// What stands after it: the consumer, or for a rule about LDS a fence, the barrier and the other access.
    pub after: Vec<Op>,
}

/// A rule that a program breaks besides that of its scenario.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Disturbance {
    pub rule: RuleId,
    pub is_violation: bool,
}

pub type Noise = BTreeSet<Disturbance>;

impl Scenario {
    pub fn consumer(&self) -> &Op {
        &self.after[self.after.len() - 1]
    }

    pub fn sequence<'s>(&self, samples: &'s Samples) -> Option<&'s Sequence> {
        if let Origin::Sequence(at, _) = self.origin { Some(&samples.rules.sequences[at]) } else { None }
    }

    /// What tells it from the scenarios of a target with other features.
    pub fn outline(&self, samples: &Samples) -> String {
        let ops = self.before.iter().chain(&self.after).map(|op| (op.inst.opcode.stem, &op.inst.memory)).collect_vec();
        let cure = match (&self.origin, self.sequence(samples).map(|it| &it.repair)) {
            (Origin::Sequence(_, missing), Some(Repair::Insert { lines, .. })) => format!("{missing} {lines:?}"),
            (Origin::Sequence(_, missing), _) => missing.to_string(),
            (Origin::Pending(_, counts, _), _) => waitless_verify::counts_text(counts, &samples.rules),
        };
        format!("{} {ops:?} {cure}", samples.rules.rules[self.rule].name)
    }

    /// The distance that is still missing after `path`: 0 if that ends the hazard, and [`FOREVER`] if no distance
    /// does. There is no answer if an instruction of the path plays a part in the rule itself.
    pub fn missing_after(&self, path: &[&Op], samples: &Samples) -> Option<u8> {
        let (rules, mut path) = (&samples.rules, path.iter().filter(|op| !op.inst.is(Trait::Meta)));
        match self.origin {
            Origin::Sequence(at, missing) => {
                let sequence = &rules.sequences[at];
                let (last, consumer) = (sequence.steps.last()?, &sequence.consumer);
                path.try_fold(missing, |missing, op| {
                    let consumes =
                        samples.holds(consumer.or_is, op) || consumer.regs.is_none() && samples.holds(consumer.is, op);
                    let distance = if missing == FOREVER { 0 } else { samples.value(sequence.counts, op) as u8 };
                    (!consumes).then(|| if samples.holds(last.ends, op) { 0 } else { missing.saturating_sub(distance) })
                })
            }
            Origin::Pending(events, _, ordering) => path.try_fold(FOREVER, |missing, op| {
                let (ordering, effect) = (ordering.map(|at| &rules.orderings[at]), Effect::of(rules.meaning(&op.inst)));
                let lasts = |event: EventId| !effect.calls || rules.events[event].outlives_calls;
                let takes_part = ordering.is_some_and(|it| samples.holds(it.before, op) || samples.holds(it.until, op));
                // A callee leaves operations of its own behind, and completes the accesses that others follow.
                let follows = events.iter().any(|event| rules.events[event].follows);
                let takes_part = takes_part || effect.calls && (follows || ordering.is_some_and(|it| it.from_caller));
                let is_apart = !takes_part && effect.raises.is_empty();
                let ends = events.iter().map(lasts).all_equal_value().ok().filter(|_| is_apart)?;
                Some(if ends { missing } else { 0 })
            }),
        }
    }

    /// The program whose lines are `layout`, with a start and an end. `consumer` is that instruction's place in it.
    pub fn program(&self, mut layout: Vec<Line>, consumer: usize, samples: &Samples) -> (Program, usize) {
        let rules = &samples.rules;
        let (mut program, mut place) = (Program::default(), consumer);
        if !matches!(layout.last(), Some(Line::Op(op)) if op.inst.is(Trait::Returns)) {
            layout.extend(samples.op("s_endpgm").map(Line::Op));
        }
        program.lines = layout;
        if program.is_callable(rules) {
            let events = rules.events.iter().filter(|event| event.is_access && !event.outlives_calls);
            let waits = rules.wait_insts(&events.map(|event| (event.counter, 0)).collect_vec());
            place += waits.len();
            program.lines.splice(0..0, waits.iter().filter_map(|wait| samples.op_of(wait)).map(Line::Op));
        }
        // Whether a rule starts at a function's entry can depend on who calls it.
        let starts = |sequence: &Sequence, is_called| {
            let entry = waitless_ir::Inst::entry(is_called);
            let meaning = rules.meaning(&entry);
            sequence.steps.first().is_some_and(|it| meaning.is(it.is) || meaning.is(it.or_is))
        };
        program.needs_convention = rules.sequences.iter().any(|it| {
            rules.rules[it.rule].family == rules.rules[self.rule].family && starts(it, true) != starts(it, false)
        });
        (program, place)
    }

    /// All that a program breaks, but for this scenario at line `place`.
    pub fn noise(&self, program: &Program, place: usize, samples: &Samples) -> Option<Noise> {
        let (rules, mut marked) = (&samples.rules, program.clone());
        marked.marked = Some((place, String::new()));
        let module = samples.read(&marked.file("f", rules)).ok()?;
        let function = &module.functions[0];
        let is_own = |hazard: &Hazard| {
            let is_same_part = match (hazard.cause, &self.origin) {
                (Cause::Sequence(found, _), Origin::Sequence(own, _)) => found == *own,
                // An access may owe the same rule on a second counter, for which the scenario's cure is not made.
                (Cause::Owed(_, track), Origin::Pending(_, counts, _)) => {
                    hazard.rule == self.rule
                        && counts.iter().any(|&(counter, _)| counter == track.own.weakest_wait(rules).0)
                }
                _ => hazard.rule == self.rule,
            };
            is_same_part && module.source.line(function.insts[hazard.consumer].line).ends_with(MARK.trim_end())
        };
        let found = hazards(&Machine::new(function, rules), &Options::default()).hazards;
        // A warning about a missing prologue holds for any program, and so tells nothing of this one.
        let is_general = |it: &Hazard| it.producer.is_none() && !it.is_error(rules) && it.rule != self.rule;
        let others = found.iter().filter(|it| !is_own(it) && !is_general(it));
        Some(others.map(|it| Disturbance { rule: it.rule, is_violation: it.is_error(rules) }).collect())
    }

    /// What else it breaks when its instructions stand in a row.
    pub fn straight_noise(&self, samples: &Samples) -> Option<Noise> {
        let (lines, place) = self.straight(Vec::new());
        let (program, place) = self.program(lines, place, samples);
        self.noise(&program, place, samples)
    }

    /// Its instructions in a row, with `gap` in the place of the cure, and the place of the consumer.
    pub fn straight(&self, gap: Vec<Line>) -> (Vec<Line>, usize) {
        let mut lines = lines_of(&self.before, 100);
        lines.extend(gap);
        let place = lines.len() + usize::from(self.after.len() > 1 && self.after[0].inst.is(Trait::Pseudo));
        lines.extend(lines_of(&self.after, 200));
        (lines, place)
    }
}

/// The lines of some instructions. A branch among them gets a block to jump to, labelled from `labels` on.
pub fn lines_of(ops: &[Op], labels: u32) -> Vec<Line> {
    let lines = |(label, op): (u32, &Op)| match op.text.contains("%bb.0") {
        true => vec![
            Line::Op(Op { text: op.text.replace("%bb.0", &format!("%bb.{label}")), ..op.clone() }),
            Line::Label(label),
        ],
        false => vec![Line::Op(op.clone())],
    };
    (labels..).zip(ops).flat_map(lines).collect()
}

/// The scenarios that have been offered for one key.
#[derive(Default)]
struct Contest {
    tries: usize,
    best: Option<Scenario>,
    /// How many other rules the best violates, and how many it breaks at all.
    loudness: [usize; 2],
}

/// Keeps the quietest of the scenarios that are offered for each key.
pub struct Choice<K>(BTreeMap<K, Contest>);

impl<K: Ord> Choice<K> {
    pub fn new() -> Self {
        Choice(BTreeMap::new())
    }

    pub fn offer(&mut self, key: K, samples: &Samples, make: impl FnOnce() -> Option<Scenario>) {
        let contest = self.0.entry(key).or_default();
        if contest.tries == TRIES || contest.best.is_some() && contest.loudness == [0, 0] {
            return;
        }
        let Some(scenario) = make() else { return };
        contest.tries += 1;
        let Some(noise) = scenario.straight_noise(samples) else { return };
        let loudness = [noise.iter().filter(|it| it.is_violation).count(), noise.len()];
        if contest.best.is_none() || loudness < contest.loudness {
            (contest.best, contest.loudness) = (Some(scenario), loudness);
        }
    }

    pub fn scenarios(self) -> impl Iterator<Item = Scenario> {
        self.0.into_values().filter_map(|it| it.best)
    }
}

/// How an access synchronises. An ordering rule gets a scenario for each such kind that it concerns.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    is_pseudo: bool,
    ordering: u8,
    scope: u8,
    stores: bool,
}

pub fn kind(op: &Op) -> Option<Kind> {
    let memory = op.inst.memory.as_ref().filter(|it| it.ordering != waitless_ir::Ordering::Plain)?;
    let (is_pseudo, stores) = (op.inst.is(Trait::Pseudo), op.inst.is(Trait::Stores));
    Some(Kind { is_pseudo, ordering: memory.ordering as u8, scope: memory.scope as u8, stores })
}

/// Whether an instruction is neither atomic nor volatile, nor names a pointer.
pub fn is_plain(op: &Op) -> bool {
    kind(op).is_none() && op.inst.memory.as_ref().is_none_or(|it| !it.volatile && it.pointer == 0)
}
