//! Follows the partial matches of forbidden sequences through one stretch of code.
//!
//! To a partial match, an instruction is first the consumer or a further step, then distance, and then what ends the
//! match or takes registers out of it. Last, it starts matches of its own. A match is dropped for its distance only
//! with an obligation.

use super::Goal;
use super::certificate::{Invariant, PartialMatch};
use super::obligation::{Obligation, Obligations};
use waitless_ir::spec::{FOREVER, Match, Plan, Sequence, Step, Test};
use waitless_ir::{Entry, Inst, Operand, Reg, Rules, Site, Trait};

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
    at_stake: Vec<bool>,
    followed: Vec<Followed>,
}

fn distance(test: Test, site: Site, plan: &Plan) -> u8 {
    plan.value(test, site).clamp(0, FOREVER.into()) as u8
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

fn is_consumer(sequence: &Sequence, found: PartialMatch, site: Site, plan: &Plan) -> bool {
    let consumer = &sequence.consumer;
    let has_registers = || {
        consumer.regs.as_ref().is_none_or(|selector| {
            continuing(consumer, found, site.inst).next().is_some()
                && (found.second == Reg::NONE || selector.regs(site.inst).any(|it| it.overlaps(found.second)))
        })
    };
    (plan.holds(consumer.or_is, site) || plan.holds(consumer.is, site) && has_registers())
        && sequence.key.is_none_or(|(key, must_agree)| (plan.value(key, site) == found.key) == must_agree)
}

/// The longer matches that an instruction makes of one, whose `passed` includes that instruction.
fn extend(shorter: Followed, next: &Step, site: Site, plan: &Plan, longer: &mut Vec<Followed>) {
    let found = PartialMatch { step: shorter.found.step + 1, ..shorter.found };
    let (found, passed) = match next.needs {
        Some(needs) => (PartialMatch { missing: distance(needs, site, plan), ..found }, 0),
        None => (found, shorter.passed),
    };
    let (is_any, is_next) = (plan.holds(next.or_is, site), plan.holds(next.is, site));
    let through = |reg: Reg| match next.matching {
        Match::Narrow => PartialMatch { regs: reg.intersection(found.regs).unwrap_or(reg), tuple: reg, ..found },
        Match::Second => PartialMatch { second: reg, ..found },
        Match::Overlap | Match::Identical | Match::Partial => found,
    };
    if is_any || is_next {
        let all =
            continuing(next, found, site.inst).map(through).chain((is_any || next.regs.is_none()).then_some(found));
        longer.extend(all.map(|found| Followed { found, passed }));
    }
}

/// What is left of a match once an instruction has overwritten registers. A write through an index takes none away.
fn left_by(inst: &Inst, whole: Followed) -> Vec<Followed> {
    let mut parts = vec![whole];
    for written in inst.operands.iter().filter(|it| it.written && !it.indexed).filter_map(Operand::reg) {
        let cut = |part: Followed| {
            part.found
                .regs
                .without(written)
                .map(move |regs| Followed { found: PartialMatch { regs, ..part.found }, ..part })
        };
        parts = parts.into_iter().filter(|part| !written.contains(part.found.second)).flat_map(cut).collect();
    }
    parts
}

impl<'g> Matches<'g> {
    pub fn new(goal: &'g Goal<'g>) -> Self {
        let (rules, mut at_stake) = (goal.rules, vec![false; goal.rules.sequences.len()]);
        for (index, inst) in goal.function.insts.iter().enumerate() {
            let (site, plan) = (Site::new(goal.function, index), rules.plan(inst.opcode));
            for at in plan.consumes.iter().map(|&at| usize::from(at)) {
                let consumer = &rules.sequences[at].consumer;
                at_stake[at] = at_stake[at] || plan.holds(consumer.is, site) || plan.holds(consumer.or_is, site);
            }
        }
        at_stake.iter_mut().zip(&rules.sequences).for_each(|(at_stake, it)| *at_stake &= goal.forbids(it.rule));
        Matches { goal, at_stake, followed: Vec::new() }
    }

    fn sequence(&self, number: u16) -> &'g Sequence {
        &self.goal.rules.sequences[usize::from(number)]
    }

    /// Asks that at most `missing` of a match's distance be missing by now.
    fn claim(&self, followed: Followed, missing: u8, line: u32, obligations: &mut Obligations) {
        let (needs, passed) = (followed.found.missing, followed.passed);
        let obligation = match (needs, missing) {
            (_, FOREVER) => return,
            (FOREVER, _) => Obligation::Unmet,
            _ => Obligation::Distance { needs, passed, missing },
        };
        let rule = &self.goal.rules.rules[usize::from(self.sequence(followed.found.sequence).rule)].name;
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
    fn produce(&mut self, site: Site, plan: &Plan) -> Option<u16> {
        let mut forbidding = None;
        for &number in &plan.starts {
            let sequence = self.sequence(number);
            let first = sequence.steps.first().unwrap_or(&sequence.consumer);
            if !self.at_stake[usize::from(number)] || !(plan.holds(first.or_is, site) || plan.holds(first.is, site)) {
                continue;
            }
            let missing = first.needs.map_or(FOREVER, |needs| distance(needs, site, plan));
            let key = sequence.key.map_or(0, |(key, _)| plan.value(key, site));
            let mut start = |regs: Reg| {
                let found =
                    PartialMatch { sequence: number, step: 0, regs, tuple: regs, second: Reg::NONE, key, missing };
                self.add(Followed { found, passed: 0 });
            };
            match &first.regs {
                _ if sequence.steps.is_empty() => forbidding = Some(number),
                _ if missing == 0 => {}
                None => start(Reg::NONE),
                Some(selector) if plan.holds(first.or_is, site) => selector.files().iter().copied().for_each(start),
                Some(selector) => selector.regs(site.inst).for_each(start),
            }
        }
        forbidding
    }

    /// Takes up the state at the start of the function.
    pub fn enter(&mut self) {
        let start = Rules::entry_inst(self.goal.function.entry == Entry::Callable, 0);
        self.produce(Site::alone(&start), self.goal.rules.plan(start.opcode));
    }

    /// Takes up the state that an invariant describes.
    pub fn assume(&mut self, invariant: &Invariant) {
        let is_at_stake = |it: &&PartialMatch| self.at_stake.get(usize::from(it.sequence)) == Some(&true);
        self.followed =
            invariant.matches.iter().filter(is_at_stake).map(|&found| Followed { found, passed: 0 }).collect();
    }

    pub fn step(&mut self, index: usize, obligations: &mut Obligations) {
        let site = Site::new(self.goal.function, index);
        let (plan, line) = (self.goal.rules.plan(site.inst.opcode), site.inst.line);
        if site.inst.is(Trait::Meta) {
            return;
        }
        let (mut followed, mut new) = (std::mem::take(&mut self.followed), Vec::new());
        followed.retain_mut(|it| {
            let sequence = self.sequence(it.found.sequence);
            let (step, next) =
                (&sequence.steps[usize::from(it.found.step)], sequence.steps.get(usize::from(it.found.step) + 1));
            if next.is_none() && is_consumer(sequence, it.found, site, plan) {
                self.claim(*it, distance(sequence.consumer.slack, site, plan), line, obligations);
            }
            if it.found.missing != FOREVER {
                it.passed = it.passed.saturating_add(distance(sequence.counts, site, plan));
            }
            next.into_iter().for_each(|next| extend(*it, next, site, plan, &mut new));
            if it.missing() == 0 {
                self.claim(*it, 0, line, obligations);
                return false;
            }
            let is_hit = |reg: Reg| reg.overlaps(it.found.regs) || reg.overlaps(it.found.second);
            let ends = plan.holds(step.ends, site);
            let is_cut = !ends && plan.holds(step.overwritten_by, site) && site.inst.writes().any(is_hit);
            if is_cut {
                new.extend(left_by(site.inst, *it));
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
        if let Some(number) = self.produce(site, plan) {
            let rule = &self.goal.rules.rules[usize::from(self.sequence(number).rule)].name;
            obligations.add(Obligation::Unmet, line, || format!("{rule} forbids this instruction"));
        }
    }

    /// Asks that an invariant hold now: no match lacks more distance than it allows.
    pub fn arrive(&self, invariant: &Invariant, line: u32, obligations: &mut Obligations) {
        for followed in &self.followed {
            let allowed = invariant.matches.iter().filter(|it| followed.is_like(it)).map(|it| it.missing).max();
            self.claim(*followed, allowed.unwrap_or(0), line, obligations);
        }
    }
}
