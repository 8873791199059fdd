//! Scenarios for the sequences that the spec forbids: one for each case of a rule and each distance that it can need.

use super::samples::{Op, Samples, Tie, can_meet};
use super::scenario::{Choice, Origin, Scenario, kind};
use itertools::Itertools;
use waitless_ir::spec::{FOREVER, Match, Repair, RuleFamily, RuleId, Sequence, SequenceId, Step};
use waitless_ir::{Inst, Reg, Trait};

/// The words by which a register that only overlaps another is set off from it. Tuples start at even numbers.
const SHIFT: u32 = 2;

pub fn scenarios(samples: &Samples, is_wanted: impl Fn(RuleId) -> bool) -> Vec<Scenario> {
    let sequences = samples.rules.sequences.iter_enumerated().filter(|(_, it)| is_wanted(it.rule) && has_cure(it));
    sequences.flat_map(|(at, sequence)| of_sequence(samples, at, sequence)).collect()
}

/// Whether the spec says what mends a sequence. Nops do not where no distance ends it.
pub fn has_cure(sequence: &Sequence) -> bool {
    !matches!(sequence.repair, Repair::Nops) || sequence.steps.iter().any(|step| step.needs.is_some())
}

fn picked(step: &Step, op: &Op) -> Vec<Reg> {
    let operands = op.inst.operands.iter().filter(|it| !it.indexed);
    let picked = operands.filter(|it| step.regs.as_ref().is_some_and(|regs| regs.picks(it).is_some()));
    picked.filter_map(|it| it.reg()).collect()
}

fn of_sequence(samples: &Samples, at: SequenceId, sequence: &Sequence) -> Vec<Scenario> {
    let is_ordering = samples.rules.rules[sequence.rule].family == RuleFamily::Ordering;
    let steps = sequence.steps.iter().chain([&sequence.consumer]).collect_vec();
    let fitting = |step: &Step, is_last: bool| {
        let fits = |op: &&Op| samples.holds(step.is, op) && (step.regs.is_none() || !picked(step, op).is_empty());
        let is_usable = |op: &&Op| (is_last || !op.inst.is(Trait::Returns)) && (is_ordering || kind(op).is_none());
        samples.ops.iter().filter(fits).filter(is_usable).collect_vec()
    };
    let entry = Op { text: String::new(), inst: Inst::entry(false) };
    let mut candidates =
        steps.iter().enumerate().map(|(index, step)| fitting(step, index + 1 == steps.len())).collect_vec();
    if candidates[0].is_empty() && samples.rules.meaning(&entry.inst).is(steps[0].is) {
        candidates[0].push(&entry);
    }
    let mut choice = Choice::new();
    for ops in candidates.into_iter().multi_cartesian_product() {
        let Some(missing) = missing(samples, sequence, &ops) else { continue };
        // A test varies how one of its accesses synchronises, and keeps the others plain.
        let Ok(kind) = ops.iter().filter_map(|op| kind(op)).at_most_one() else { continue };
        for ties in ties(&steps, &ops) {
            choice.offer((missing, kind), samples, || {
                let skipped = usize::from(ops[0].text.is_empty());
                let ties = ties.iter().map(|tie| Tie { op: tie.op - skipped, ..*tie }).collect_vec();
                let mut before = samples.tied(&ops[skipped..], &ties)?;
                let holds = steps[skipped..].iter().zip(&before).all(|(step, op)| samples.holds(step.is, op));
                let after = vec![before.pop().filter(|_| holds)?];
                Some(Scenario { rule: sequence.rule, origin: Origin::Sequence(at, missing), before, after })
            });
        }
    }
    choice.scenarios().collect()
}

/// The distance that the last of these instructions lacks, if any, when they are the steps and stand in a row.
fn missing(samples: &Samples, sequence: &Sequence, ops: &[&Op]) -> Option<u8> {
    let (consumer, mut missing) = (ops[ops.len() - 1], i64::from(FOREVER));
    for (index, (step, op)) in sequence.steps.iter().zip(ops).enumerate() {
        missing = match step.needs {
            Some(needs) => samples.value(needs, op).min(FOREVER.into()),
            None if index > 0 && missing < FOREVER.into() => missing - samples.value(sequence.counts, op),
            None => missing,
        };
        if missing <= 0 {
            return None;
        }
    }
    let has_key =
        sequence.key.is_none_or(|(key, same)| (samples.value(key, ops[0]) == samples.value(key, consumer)) == same);
    let missing = u8::try_from(missing - samples.value(sequence.consumer.slack, consumer)).ok()?;
    (missing > 0 && has_key).then_some(missing)
}

/// For each register of the producer, a way to make the later steps meet it as they must.
fn ties(steps: &[&Step], ops: &[&Op]) -> Vec<Vec<Tie>> {
    if steps[0].regs.is_none() {
        return vec![Vec::new()];
    }
    let from = |first: Reg| {
        let mut ties = vec![Tie { op: 0, reg: first, group: 0, offset: 0 }];
        for (op, step) in steps.iter().enumerate().skip(1).filter(|(_, step)| step.regs.is_some()) {
            let mut regs = picked(step, ops[op]).into_iter().filter(|&reg| can_meet(first, reg)).unique();
            let reg = regs.next()?;
            let is_as_wide = reg.word_count() == first.word_count();
            let offset = match step.matching {
                Match::Identical if !is_as_wide => return None,
                Match::Partial if is_as_wide => Some(SHIFT).filter(|&shift| shift < first.word_count().into())?,
                _ => 0,
            };
            let has_second = ties.iter().any(|tie| tie.group == 1);
            ties.push(Tie { op, reg, group: usize::from(matches!(step.matching, Match::Second)), offset });
            if has_second {
                ties.push(Tie { op, reg: regs.next()?, group: 1, offset: 0 });
            }
        }
        Some(ties)
    };
    picked(steps[0], ops[0]).into_iter().unique().filter_map(from).collect()
}
