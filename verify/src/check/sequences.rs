//! The analysis of forbidden sequences: wait states, and the hazards that only some instruction ends.
//!
//! The state is a set of partial matches. Each says "the first steps of this sequence may have occurred on these registers,
//! and at most this much distance is missing". A join keeps the larger distance, so the shortest path decides.
//! An instruction is first a consumer, then a further step, then distance, and last a producer.

use crate::check::hazard::{Cause, Doubt, Found, Hazard, Options};
use crate::check::machine::Machine;
use index_vec::IndexVec;
use smallvec::SmallVec;
use waitless_ir::spec::{FOREVER, Match, Sequence, SequenceId, Step, Test};
use waitless_ir::{Inst, Mark, Meaning, Operand, Reg, Rules, Trait};

/// How far a sequence has come, and on what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stage {
    /// The sequence.
    pub sequence: SequenceId,
    /// The last step that has occurred.
    pub step: u8,
    /// The producer's registers that are still at stake.
    pub(crate) regs: Reg,
    /// All of the producer's operand.
    pub(crate) tuple: Reg,
    /// The registers of a step that the consumer must touch as well.
    pub(crate) second: Reg,
    pub(crate) key: i64,
    is_rough: bool,
}

/// A sequence that may be under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PartialMatch {
    /// How far it has come.
    pub stage: Stage,
    /// The distance that was missing at its last step, or at the start of the block.
    pub needs: u8,
    /// The distance since then.
    pub passed: u8,
    /// An instruction that can be its producer; none for the start of the function.
    pub origin: Option<u32>,
}

impl PartialMatch {
    /// The distance that is still missing.
    pub fn missing(&self) -> u8 {
        self.needs.saturating_sub(self.passed)
    }
}

/// What happens to a partial match at an instruction.
pub enum Encounter {
    /// The instruction is its consumer, with this much distance missing, on this register.
    Strikes(u8, Option<Reg>, bool),
    /// Enough distance has passed.
    Expires,
}

fn distance(test: Test, meaning: Meaning) -> u8 {
    meaning.value(test).clamp(0, FOREVER.into()) as u8
}

/// Adds a partial match, keeping the list sorted by stage, and says whether that made it worse.
fn add(matches: &mut Vec<PartialMatch>, new: PartialMatch) -> bool {
    match matches.binary_search_by_key(&new.stage, |it| it.stage) {
        Ok(at) if matches[at].missing() >= new.missing() => return false,
        Ok(at) => matches[at] = new,
        Err(at) => matches.insert(at, new),
    }
    true
}

pub(crate) fn join(known: &mut Vec<PartialMatch>, more: &[PartialMatch]) -> bool {
    more.iter().filter(|&&partial| add(known, partial)).count() > 0
}

/// The operands through which an instruction that is of a step's class continues a stage.
fn matching<'i>(step: &'i Step, stage: Stage, inst: &'i Inst) -> impl Iterator<Item = (Reg, &'i Operand)> {
    let picked = inst.operands.iter().filter_map(|operand| Some((step.regs.as_ref()?.picks(operand)?, operand)));
    picked.filter(move |&(reg, _)| match step.matching {
        Match::Overlap | Match::Narrow => reg.overlaps(stage.regs),
        Match::Identical => reg.overlaps(stage.regs) && reg == stage.tuple,
        Match::Partial => reg.overlaps(stage.regs) && reg != stage.tuple,
        Match::Second => !reg.overlaps(stage.regs),
    })
}

/// The sequences that apply to one function.
pub struct Sequences<'a> {
    rules: &'a Rules,
    /// Whether each is to be checked, and some instruction is its consumer.
    live: IndexVec<SequenceId, bool>,
    every_use: bool,
}

impl<'a> Sequences<'a> {
    /// Selects the sequences.
    pub fn new(machine: &Machine<'a>, options: &Options) -> Self {
        let (rules, is_allocated) = (machine.rules, machine.is_allocated());
        let is_wanted = |it: &Sequence| {
            let is_ordering = rules.rules[it.rule].family == waitless_ir::spec::RuleFamily::Ordering;
            options.checks(it.rule, rules) && (is_ordering || is_allocated)
        };
        let mut live = index_vec::index_vec![false; rules.sequences.len()];
        for id in machine.meanings().flat_map(Meaning::consumes) {
            live[id] = is_wanted(&rules.sequences[id]);
        }
        Sequences { rules, live, every_use: options.every_use }
    }

    /// All sequences, as code that is not shown may hold the consumer of any.
    pub(crate) fn all(rules: &'a Rules) -> Self {
        Sequences { rules, live: index_vec::index_vec![true; rules.sequences.len()], every_use: true }
    }

    /// The partial matches at the start of a function.
    pub fn entry(&self, machine: &Machine) -> Vec<PartialMatch> {
        let (start, mut matches) = (Inst::entry(machine.is_callable()), Vec::new());
        self.produce(&mut matches, None, self.rules.meaning(&start), &mut |_, _| true);
        matches
    }

    /// Adds the partial matches that an instruction starts. One that is forbidden by itself strikes at once.
    pub fn produce(
        &self,
        matches: &mut Vec<PartialMatch>,
        origin: Option<u32>,
        meaning: Meaning,
        hear: &mut impl FnMut(&PartialMatch, Encounter) -> bool,
    ) {
        for &at in meaning.may_start().iter().filter(|&&at| self.live[at]) {
            let sequence = &self.rules.sequences[at];
            let first = sequence.steps.first().unwrap_or(&sequence.consumer);
            let is_any = meaning.is(first.or_is);
            if !is_any && !meaning.is(first.is) {
                continue;
            }
            let needs = first.needs.map_or(FOREVER, |needs| distance(needs, meaning));
            let key = sequence.key.map_or(0, |(key, _)| meaning.value(key));
            let partial = |regs, is_rough| {
                let stage = Stage { sequence: at, step: 0, regs, tuple: regs, second: Reg::NONE, key, is_rough };
                PartialMatch { stage, needs, passed: 0, origin }
            };
            match &first.regs {
                _ if sequence.steps.is_empty() => {
                    _ = hear(&partial(Reg::NONE, false), Encounter::Strikes(FOREVER, None, false))
                }
                _ if needs == 0 => {}
                None => _ = add(matches, partial(Reg::NONE, false)),
                Some(selector) if is_any => {
                    selector.files().iter().for_each(|&file| _ = add(matches, partial(file, false)))
                }
                Some(selector) => {
                    let picked = meaning.inst.operands.iter().filter_map(|it| Some((selector.picks(it)?, it.indexed)));
                    picked.for_each(|(reg, is_rough)| _ = add(matches, partial(reg, is_rough)));
                }
            }
        }
    }

    /// Takes the partial matches across an instruction, without those that it starts. `hear` says whether a partial match stays.
    pub fn advance(
        &self,
        matches: &mut Vec<PartialMatch>,
        meaning: Meaning,
        hear: &mut impl FnMut(&PartialMatch, Encounter) -> bool,
    ) {
        if meaning.inst.marked(Mark::Opaque) {
            matches.clear();
        }
        if matches.is_empty() || meaning.inst.is(Trait::Meta) {
            return;
        }
        let mut spawned: SmallVec<[PartialMatch; 4]> = SmallVec::new();
        // Partial matches at one step of one sequence stand together, and share what the instruction is to them.
        let mut role = Role::default();
        matches.retain_mut(|partial| {
            let sequence = &self.rules.sequences[partial.stage.sequence];
            if role.of != Some((partial.stage.sequence, partial.stage.step)) {
                role = Role::new(sequence, partial.stage, meaning);
            }
            if role.is_next || role.is_any {
                match sequence.steps.get(usize::from(partial.stage.step) + 1) {
                    Some(next) => spawned.extend(role.continued(partial, next, meaning)),
                    None if role.strike(partial, sequence, meaning).is_some_and(|it| !hear(partial, it)) => {
                        return false;
                    }
                    None => {}
                }
            }
            partial.passed = role.passed(partial);
            if partial.missing() == 0 {
                hear(partial, Encounter::Expires);
                return false;
            }
            let is_hit = |reg: Reg| reg.overlaps(partial.stage.regs) || reg.overlaps(partial.stage.second);
            if !role.ends && role.overwrites && meaning.inst.writes().any(is_hit) {
                spawned.extend(left_after_writes(partial, meaning.inst));
                return false;
            }
            !role.ends
        });
        spawned.into_iter().for_each(|partial| _ = add(matches, partial));
    }

    /// Takes the partial matches across instruction `index`.
    #[inline]
    pub fn step(
        &self,
        matches: &mut Vec<PartialMatch>,
        index: usize,
        meaning: Meaning,
        mut hear: impl FnMut(&PartialMatch, Encounter) -> bool,
    ) {
        self.advance(matches, meaning, &mut hear);
        if !meaning.inst.is(Trait::Meta) {
            self.produce(matches, Some(index as u32), meaning, &mut hear);
        }
    }

    /// Whether a partial match's rule is one whose breach is a violation.
    pub fn is_error(&self, partial: &PartialMatch) -> bool {
        self.rules.is_error(self.rules.sequences[partial.stage.sequence].rule)
    }

    /// A partial match goes at its first certain strike, so that one fault is not reported at every later use.
    pub(crate) fn stays(&self, partial: &PartialMatch, encounter: &Encounter) -> bool {
        self.every_use || matches!(encounter, Encounter::Strikes(_, _, true)) || !self.is_error(partial)
    }

    /// The partial matches before each block that can run. `found` gets the hazards that they leave.
    pub fn solve(&self, machine: &Machine, found: &mut Found) -> Vec<Option<Vec<PartialMatch>>> {
        found.solving(machine, self.entry(machine), join, |block, before, found| {
            let mut matches = before.to_vec();
            for index in machine.function.blocks[block].insts.clone() {
                self.step(&mut matches, index, machine.meaning(index), |partial, encounter| {
                    if let Encounter::Strikes(missing, register, is_rough) = encounter {
                        let (at, producer) = (partial.stage.sequence, partial.origin.map(|it| it as usize));
                        let hazard =
                            Hazard::new(self.rules.sequences[at].rule, producer, index, Cause::Sequence(at, missing));
                        found.hazards.push(Hazard { register, doubt: is_rough.then_some(Doubt::Indexed), ..hazard });
                    }
                    self.stays(partial, &encounter)
                });
            }
            matches.iter_mut().for_each(|it| (it.needs, it.passed) = (it.missing(), 0));
            matches
        })
    }

    /// The partial matches before each block that can run.
    pub fn invariants(&self, machine: &Machine) -> Vec<Option<Vec<PartialMatch>>> {
        self.solve(machine, &mut Found::default())
    }
}

/// What an instruction is to the partial matches at one step of one sequence.
#[derive(Default)]
struct Role {
    of: Option<(SequenceId, u8)>,
    /// Whether it is of the next step's class.
    is_next: bool,
    /// Whether it is the next step whatever its registers.
    is_any: bool,
    ends: bool,
    overwrites: bool,
    distance: u8,
}

impl Role {
    #[inline]
    fn new(sequence: &Sequence, stage: Stage, meaning: Meaning) -> Role {
        let step = &sequence.steps[usize::from(stage.step)];
        let next = sequence.steps.get(usize::from(stage.step) + 1).unwrap_or(&sequence.consumer);
        Role {
            of: Some((stage.sequence, stage.step)),
            is_next: meaning.is(next.is),
            is_any: meaning.is(next.or_is),
            ends: meaning.is(step.ends),
            overwrites: meaning.is(step.overwritten_by),
            distance: distance(sequence.counts, meaning),
        }
    }

    fn strike(&self, partial: &PartialMatch, sequence: &Sequence, meaning: Meaning) -> Option<Encounter> {
        let (stage, consumer) = (partial.stage, &sequence.consumer);
        let (mut register, mut is_rough) = (None, stage.is_rough);
        if let Some(selector) = consumer.regs.as_ref().filter(|_| !self.is_any) {
            let (reg, operand) = matching(consumer, stage, meaning.inst).min_by_key(|(_, operand)| operand.indexed)?;
            (register, is_rough) = (reg.intersection(stage.regs), stage.is_rough || operand.indexed);
            if stage.second != Reg::NONE && !selector.regs(meaning.inst).any(|reg| reg.overlaps(stage.second)) {
                return None;
            }
        }
        let missing = partial.missing().saturating_sub(distance(consumer.slack, meaning));
        let has_key = sequence.key.is_none_or(|(key, same)| (meaning.value(key) == stage.key) == same);
        (missing > 0 && has_key).then_some(Encounter::Strikes(missing, register, is_rough))
    }

    /// The distance that a partial match has behind it after the instruction.
    fn passed(&self, partial: &PartialMatch) -> u8 {
        partial.passed.saturating_add(if partial.needs == FOREVER { 0 } else { self.distance })
    }

    fn continued(&self, partial: &PartialMatch, next: &Step, meaning: Meaning) -> SmallVec<[PartialMatch; 2]> {
        let (needs, passed) = next.needs.map_or((partial.needs, self.passed(partial)), |it| (distance(it, meaning), 0));
        let stage = Stage { step: partial.stage.step + 1, ..partial.stage };
        let through = |(reg, operand): (Reg, &Operand)| {
            let stage = Stage { is_rough: stage.is_rough || operand.indexed, ..stage };
            match next.matching {
                Match::Narrow => Stage { regs: reg.intersection(stage.regs).unwrap_or(reg), tuple: reg, ..stage },
                Match::Second => Stage { second: reg, ..stage },
                _ => stage,
            }
        };
        let unconditional = (self.is_any || next.regs.is_none()).then_some(stage);
        let stages = matching(next, stage, meaning.inst).map(through).chain(unconditional);
        stages.filter(|_| needs > passed).map(|stage| PartialMatch { stage, needs, passed, ..*partial }).collect()
    }
}

/// The parts of a partial match that an instruction's writes leave. A write to an unknown register takes nothing away.
fn left_after_writes(partial: &PartialMatch, inst: &Inst) -> SmallVec<[PartialMatch; 2]> {
    let mut parts: SmallVec<[PartialMatch; 2]> = SmallVec::from_elem(*partial, 1);
    for written in inst.operands.iter().filter(|it| it.written && !it.indexed).filter_map(Operand::reg) {
        let with = |part: PartialMatch, regs| PartialMatch { stage: Stage { regs, ..part.stage }, ..part };
        let cut = |part: PartialMatch| part.stage.regs.without(written).map(move |regs| with(part, regs));
        parts = parts.into_iter().filter(|part| !written.contains(part.stage.second)).flat_map(cut).collect();
    }
    parts
}
