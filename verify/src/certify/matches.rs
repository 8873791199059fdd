//! Follows the partial matches of forbidden sequences through one stretch of code.
//!
//! To a partial match, an instruction is first the consumer or a further step, then distance, and then what ends the
//! match or takes registers out of it. Last, it starts matches of its own. A match is dropped for its distance only
//! with an obligation.

use super::certificate::{Goal, Invariant, PartialMatch};
use super::obligation::{Certification, Obligation};
use index_vec::IndexVec;
use waitless_ir::spec::{FOREVER, Match, Sequence, SequenceId, Step, Test};
use waitless_ir::{Entry, Inst, Meaning, Operand, Reg, Trait};

/// A partial match, whose `missing` is that of an earlier point.
#[derive(Clone, Copy)]
struct Followed {
    found: PartialMatch,
    /// The distance since that point.
    passed: u8,
}

impl Followed {
    fn missing(&self) -> u8 {
        self.found.missing.saturating_sub(self.passed)
    }

    /// Whether the two differ in their distance alone.
    fn is_like(&self, other: &PartialMatch) -> bool {
        self.found == PartialMatch { missing: self.found.missing, ..*other }
    }
}

pub(super) struct Matches<'g> {
    goal: &'g Goal<'g>,
    /// Whether each sequence is forbidden, and the function has an instruction that can be its consumer.
    at_stake: IndexVec<SequenceId, bool>,
    followed: Vec<Followed>,
}

fn distance(test: Test, meaning: Meaning) -> u8 {
    meaning.value(test).clamp(0, FOREVER.into()) as u8
}

/// The registers through which an instruction of a step's class continues a match.
fn continuing<'i>(step: &'i Step, found: PartialMatch, inst: &'i Inst) -> impl Iterator<Item = Reg> + 'i {
    step.regs.iter().flat_map(|it| it.regs(inst)).filter(move |&reg| match step.matching {
        Match::Overlap | Match::Narrow => reg.overlaps(found.regs),
        Match::Identical => reg.overlaps(found.regs) && reg == found.tuple,
        Match::Partial => reg.overlaps(found.regs) && reg != found.tuple,
        Match::Second => !reg.overlaps(found.regs),
    })
}

fn is_consumer(sequence: &Sequence, found: PartialMatch, meaning: Meaning) -> bool {
    let consumer = &sequence.consumer;
    let has_registers = || {
        consumer.regs.as_ref().is_none_or(|selector| {
            continuing(consumer, found, meaning.inst).next().is_some()
                && (found.second == Reg::NONE || selector.regs(meaning.inst).any(|it| it.overlaps(found.second)))
        })
    };
    (meaning.is(consumer.or_is) || meaning.is(consumer.is) && has_registers())
        && sequence.key.is_none_or(|(key, must_agree)| (meaning.value(key) == found.key) == must_agree)
}

/// The longer matches that an instruction makes of one, whose `passed` includes that instruction.
fn extend(shorter: Followed, next: &Step, meaning: Meaning, longer: &mut Vec<Followed>) {
    let found = PartialMatch { step: shorter.found.step + 1, ..shorter.found };
    let (found, passed) = match next.needs {
        Some(needs) => (PartialMatch { missing: distance(needs, meaning), ..found }, 0),
        None => (found, shorter.passed),
    };
    let (is_any, is_next) = (meaning.is(next.or_is), meaning.is(next.is));
    let through = |reg: Reg| match next.matching {
        Match::Narrow => PartialMatch { regs: reg.intersection(found.regs).unwrap_or(reg), tuple: reg, ..found },
        Match::Second => PartialMatch { second: reg, ..found },
        Match::Overlap | Match::Identical | Match::Partial => found,
    };
    if is_any || is_next {
        let unconditional = (is_any || next.regs.is_none()).then_some(found);
        let all = continuing(next, found, meaning.inst).map(through).chain(unconditional);
        longer.extend(all.map(|found| Followed { found, passed }));
    }
}

/// What is left of a match once an instruction has overwritten registers. A write through an index takes none away.
fn left_by(inst: &Inst, whole: Followed) -> Vec<Followed> {
    let mut parts = vec![whole];
    for written in inst.operands.iter().filter(|it| it.written && !it.indexed).filter_map(Operand::reg) {
        let with = |part: Followed, regs| Followed { found: PartialMatch { regs, ..part.found }, ..part };
        let cut = |part: Followed| part.found.regs.without(written).map(move |regs| with(part, regs));
        parts = parts.into_iter().filter(|part| !written.contains(part.found.second)).flat_map(cut).collect();
    }
    parts
}

impl<'g> Matches<'g> {
    pub fn new(goal: &'g Goal<'g>) -> Self {
        let Goal { function, rules, .. } = *goal;
        let mut at_stake = index_vec::index_vec![false; rules.sequences.len()];
        for id in (0..function.insts.len()).flat_map(|index| rules.meaning_at(function, index).consumes()) {
            at_stake[id] = goal.forbids(rules.sequences[id].rule);
        }
        Matches { goal, at_stake, followed: Vec::new() }
    }

    fn sequence(&self, id: SequenceId) -> &'g Sequence {
        &self.goal.rules.sequences[id]
    }

    /// Asks that at most `missing` of a match's distance be missing by now.
    fn claim(&self, followed: Followed, missing: u8, line: u32, obligations: &mut Certification) {
        let (needs, passed) = (followed.found.missing, followed.passed);
        let obligation = match (needs, missing) {
            (_, FOREVER) => return,
            (FOREVER, _) => Obligation::Unmet,
            _ => Obligation::Distance { needs, passed, missing },
        };
        let rule = &self.goal.rules.rules[self.sequence(followed.found.sequence).rule].name;
        obligations.add(obligation, line, || match missing {
            0 => format!("the distance that {rule} asks for must have passed"),
            _ => format!("the distance that {rule} asks for must have passed, but for {missing}"),
        });
    }

    /// Of two matches that differ in their distance alone, the one that lacks more stands for both.
    fn add(&mut self, new: Followed) {
        match self.followed.iter_mut().find(|it| it.is_like(&new.found)) {
            Some(known) if known.missing() < new.missing() => *known = new,
            Some(_) => {}
            None => self.followed.push(new),
        }
    }

    /// Starts the matches whose producer an instruction is. Returns a sequence that forbids it by itself.
    fn produce(&mut self, meaning: Meaning) -> Option<SequenceId> {
        let mut forbidding = None;
        for &id in meaning.may_start() {
            let sequence = self.sequence(id);
            let first = sequence.steps.first().unwrap_or(&sequence.consumer);
            if !self.at_stake[id] || !(meaning.is(first.or_is) || meaning.is(first.is)) {
                continue;
            }
            let missing = first.needs.map_or(FOREVER, |needs| distance(needs, meaning));
            let key = sequence.key.map_or(0, |(key, _)| meaning.value(key));
            let none = Reg::NONE;
            let found = |regs| PartialMatch { sequence: id, step: 0, regs, tuple: regs, second: none, key, missing };
            let mut start = |regs: Reg| self.add(Followed { found: found(regs), passed: 0 });
            match &first.regs {
                _ if sequence.steps.is_empty() => forbidding = Some(id),
                _ if missing == 0 => {}
                None => start(Reg::NONE),
                Some(selector) if meaning.is(first.or_is) => selector.files().iter().copied().for_each(start),
                Some(selector) => selector.regs(meaning.inst).for_each(start),
            }
        }
        forbidding
    }

    /// Takes up the state at the start of the function.
    pub fn enter(&mut self) {
        let start = Inst::entry(self.goal.function.entry == Entry::Callable);
        self.produce(self.goal.rules.meaning(&start));
    }

    /// Takes up the state that an invariant describes.
    pub fn assume(&mut self, invariant: &Invariant) {
        let is_at_stake = |it: &&PartialMatch| self.at_stake.get(it.sequence) == Some(&true);
        self.followed =
            invariant.matches.iter().filter(is_at_stake).map(|&found| Followed { found, passed: 0 }).collect();
    }

    pub fn step(&mut self, index: usize, obligations: &mut Certification) {
        let meaning = self.goal.rules.meaning_at(self.goal.function, index);
        let line = meaning.inst.line;
        if meaning.inst.is(Trait::Meta) {
            return;
        }
        let (mut followed, mut new) = (std::mem::take(&mut self.followed), Vec::new());
        followed.retain_mut(|it| {
            let sequence = self.sequence(it.found.sequence);
            let at = usize::from(it.found.step);
            let (step, next) = (&sequence.steps[at], sequence.steps.get(at + 1));
            if next.is_none() && is_consumer(sequence, it.found, meaning) {
                self.claim(*it, distance(sequence.consumer.slack, meaning), line, obligations);
            }
            if it.found.missing != FOREVER {
                it.passed = it.passed.saturating_add(distance(sequence.counts, meaning));
            }
            next.into_iter().for_each(|next| extend(*it, next, meaning, &mut new));
            if it.missing() == 0 {
                self.claim(*it, 0, line, obligations);
                return false;
            }
            let is_hit = |reg: Reg| reg.overlaps(it.found.regs) || reg.overlaps(it.found.second);
            let ends = meaning.is(step.ends);
            let is_cut = !ends && meaning.is(step.overwritten_by) && meaning.inst.writes().any(is_hit);
            if is_cut {
                new.extend(left_by(meaning.inst, *it));
            }
            !ends && !is_cut
        });
        self.followed = followed;
        for longer in new {
            match longer.missing() {
                0 => self.claim(longer, 0, line, obligations),
                _ => self.add(longer),
            }
        }
        if let Some(id) = self.produce(meaning) {
            let rule = &self.goal.rules.rules[self.sequence(id).rule].name;
            obligations.refuse(line, &format!("{rule} forbids this instruction"));
        }
    }

    /// Asks that an invariant hold now: no match lacks more distance than it allows.
    pub fn arrive(&self, invariant: &Invariant, line: u32, obligations: &mut Certification) {
        for followed in &self.followed {
            let allowed = invariant.matches.iter().filter(|it| followed.is_like(it)).map(|it| it.missing).max();
            self.claim(*followed, allowed.unwrap_or(0), line, obligations);
        }
    }
}
