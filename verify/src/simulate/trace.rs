//! Looks for a forbidden sequence in one executed path, by trying every way to match its steps.

use waitless_ir::spec::{FOREVER, Match, Sequence, Step};
use waitless_ir::{Entry, Function, Inst, Meaning, Reg, Rules, Trait};

/// A match so far.
#[derive(Clone)]
struct Partial {
    /// The producer's operand, and the halves of its words that no later write has taken.
    tuple: Reg,
    halves: Vec<Reg>,
    second: Option<Reg>,
    /// The distance that is missing, if any distance would do.
    missing: Option<i64>,
}

struct Matcher<'a> {
    function: &'a Function,
    rules: &'a Rules,
    sequence: &'a Sequence,
    path: &'a [usize],
    producer: Meaning<'a>,
    found: Vec<usize>,
}

/// The places in `path` of the consumers whose producer stands at place `start`, or is the function's entry.
pub(super) fn consumers(
    function: &Function,
    rules: &Rules,
    sequence: &Sequence,
    path: &[usize],
    start: Option<usize>,
) -> Vec<usize> {
    let entry = Inst::entry(function.entry == Entry::Callable);
    let producer = start.map_or(rules.meaning(&entry), |start| rules.meaning_at(function, path[start]));
    let first = sequence.steps.first().unwrap_or(&sequence.consumer);
    let is_any = producer.is(first.or_is);
    if start.is_some() && producer.inst.is(Trait::Meta) || !is_any && !producer.is(first.is) {
        return Vec::new();
    }
    if sequence.steps.is_empty() {
        return Vec::from_iter(start);
    }
    let tuples = match &first.regs {
        None => vec![Reg::NONE],
        Some(selector) if is_any => selector.files().to_vec(),
        Some(selector) => selector.regs(producer.inst).collect(),
    };
    let mut matcher = Matcher { function, rules, sequence, path, producer, found: Vec::new() };
    for tuple in tuples {
        let halves = tuple.word_range().flat_map(|word| [false, true].map(|high| Reg::words(word, 1).half(high)));
        let missing = matcher.needs(first, producer).flatten();
        let partial =
            Partial { tuple, halves: halves.filter(|it| it.overlaps(tuple)).collect(), second: None, missing };
        matcher.follow(0, partial, start.map_or(0, |start| start + 1));
    }
    matcher.found
}

impl Matcher<'_> {
    /// The distance that a step sets, if it sets one.
    fn needs(&self, step: &Step, meaning: Meaning) -> Option<Option<i64>> {
        step.needs.map(|needs| Some(meaning.value(needs)).filter(|&needs| needs < FOREVER.into()))
    }

    /// Goes on from place `from`, where `step` is the last step that has been matched.
    fn follow(&mut self, step: usize, mut partial: Partial, from: usize) {
        let (rules, sequence) = (self.rules, self.sequence);
        for place in from..self.path.len() {
            let meaning = rules.meaning_at(self.function, self.path[place]);
            if partial.missing.is_some_and(|missing| missing <= 0) {
                return;
            }
            if meaning.inst.is(Trait::Meta) {
                continue;
            }
            let after = partial.missing.map(|missing| missing - meaning.value(sequence.counts));
            match sequence.steps.get(step + 1) {
                Some(next) => {
                    for matched in self.matches(next, &partial, meaning) {
                        let missing = self.needs(next, meaning).unwrap_or(after);
                        self.follow(step + 1, Partial { missing, ..matched }, place + 1);
                    }
                }
                None if self.is_consumer(&partial, meaning) => self.found.push(place),
                None => {}
            }
            if meaning.is(sequence.steps[step].overwritten_by) {
                let writes =
                    meaning.inst.operands.iter().filter(|it| it.written && !it.indexed).filter_map(|it| it.reg());
                for written in writes {
                    partial.halves.retain(|half| !written.overlaps(*half));
                    if partial.second.is_some_and(|second| written.contains(second))
                        || partial.halves.is_empty() && partial.tuple != Reg::NONE
                    {
                        return;
                    }
                }
            }
            if meaning.is(sequence.steps[step].ends) {
                return;
            }
            partial.missing = after;
        }
    }

    fn matches(&self, step: &Step, partial: &Partial, meaning: Meaning) -> Vec<Partial> {
        let is_of_class = meaning.is(step.is);
        let selector = match &step.regs {
            _ if meaning.is(step.or_is) => return vec![partial.clone()],
            Some(selector) if is_of_class => selector,
            _ => return Vec::from_iter(is_of_class.then(|| partial.clone())),
        };
        let through = |reg: Reg| {
            let shared: Vec<Reg> = partial.halves.iter().copied().filter(|half| half.overlaps(reg)).collect();
            match (step.matching, shared.is_empty()) {
                (Match::Second, true) => Some(Partial { second: Some(reg), ..partial.clone() }),
                (Match::Second, false) | (_, true) => None,
                (Match::Narrow, _) => Some(Partial { halves: shared, tuple: reg, ..partial.clone() }),
                (Match::Overlap, _) => Some(partial.clone()),
                (Match::Identical | Match::Partial, _) => {
                    ((reg == partial.tuple) == (step.matching == Match::Identical)).then(|| partial.clone())
                }
            }
        };
        selector.regs(meaning.inst).filter_map(through).collect()
    }

    fn is_consumer(&self, partial: &Partial, meaning: Meaning) -> bool {
        let consumer = &self.sequence.consumer;
        let touches =
            |second: Reg| consumer.regs.as_ref().is_none_or(|it| it.regs(meaning.inst).any(|reg| reg.overlaps(second)));
        !self.matches(consumer, partial, meaning).is_empty()
            && (meaning.is(consumer.or_is) || partial.second.is_none_or(touches))
            && partial.missing.is_none_or(|missing| missing > meaning.value(consumer.slack))
            && self.sequence.key.is_none_or(|(key, same)| (meaning.value(key) == self.producer.value(key)) == same)
    }
}
