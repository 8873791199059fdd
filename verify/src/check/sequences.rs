//! The analysis of forbidden sequences: wait states, and the hazards that only some instruction ends.
//!
//! The state is a set of threats. Each says "the first steps of this sequence may have occurred on these registers,
//! and at most this much distance is missing". A join keeps the larger distance, so the shortest path decides.
//! An instruction is first a consumer, then a further step, then distance, and last a producer.

use crate::check::hazard::{Cause, Found, Hazard, INDEXED, Options};
use crate::check::machine::Machine;
use smallvec::SmallVec;
use waitless_ir::spec::{FOREVER, Level, Match, Plan, Sequence, Step};
use waitless_ir::{Inst, Mark, Operand, Reg, Rules, Site, Trait};

/// How far a sequence has come, and on what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stage {
    /// Its place in [`Rules::sequences`].
    pub sequence: u16,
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
pub struct Threat {
    /// How far it has come.
    pub stage: Stage,
    /// The distance that was missing at its last step, or at the start of the block.
    pub needs: u8,
    /// The distance since then.
    pub passed: u8,
    /// An instruction that can be its producer; none for the start of the function.
    pub origin: Option<u32>,
}

impl Threat {
    /// The distance that is still missing.
    pub fn missing(&self) -> u8 {
        self.needs.saturating_sub(self.passed)
    }
}

/// What happens to a threat at an instruction.
pub enum Outcome {
    /// The instruction is its consumer, with this much distance missing, on this register.
    Strikes(u8, Option<Reg>, bool),
    /// Enough distance has passed.
    Expires,
}

/// Adds a threat, keeping the list sorted by stage, and says whether that made it worse.
fn add(threats: &mut Vec<Threat>, new: Threat) -> bool {
    match threats.binary_search_by_key(&new.stage, |it| it.stage) {
        Ok(at) if threats[at].missing() >= new.missing() => return false,
        Ok(at) => threats[at] = new,
        Err(at) => threats.insert(at, new),
    }
    true
}

pub(crate) fn join(known: &mut Vec<Threat>, more: &[Threat]) -> bool {
    more.iter().filter(|&&threat| add(known, threat)).count() > 0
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
    live: Vec<bool>,
    every_use: bool,
}

impl<'a> Sequences<'a> {
    /// Selects the sequences.
    pub fn new(machine: &Machine<'a>, options: &Options) -> Self {
        let (rules, function, is_allocated) = (machine.rules, machine.function, machine.is_allocated());
        let is_wanted = |it: &Sequence| {
            let is_ordering = rules.rules[usize::from(it.rule)].family == waitless_ir::spec::RuleFamily::Ordering;
            options.checks(it.rule, rules) && (is_ordering || is_allocated)
        };
        let mut live = vec![false; rules.sequences.len()];
        for (index, inst) in function.insts.iter().enumerate() {
            let (site, plan) = (machine.site(index), rules.plan(inst.opcode));
            for at in plan.consumes.iter().map(|&at| usize::from(at)) {
                let consumer = &rules.sequences[at].consumer;
                live[at] = live[at] || plan.holds(consumer.is, site) || plan.holds(consumer.or_is, site);
            }
        }
        live.iter_mut().zip(&rules.sequences).for_each(|(live, sequence)| *live &= is_wanted(sequence));
        Sequences { rules, live, every_use: options.every_use }
    }

    /// All sequences, as code that is not shown may hold the consumer of any.
    pub(crate) fn all(rules: &'a Rules) -> Self {
        Sequences { rules, live: vec![true; rules.sequences.len()], every_use: true }
    }

    /// The threats at the start of a function.
    pub fn entry(&self, machine: &Machine) -> Vec<Threat> {
        let (start, mut threats) = (Rules::entry_inst(machine.is_callable(), 0), Vec::new());
        self.produce(&mut threats, None, Site::alone(&start), &mut |_, _| true);
        threats
    }

    /// Adds the threats that an instruction starts. One that is forbidden by itself strikes at once.
    pub fn produce(
        &self,
        threats: &mut Vec<Threat>,
        origin: Option<u32>,
        site: Site,
        hear: &mut impl FnMut(&Threat, Outcome) -> bool,
    ) {
        let plan = self.rules.plan(site.inst.opcode);
        for &at in plan.starts.iter().filter(|&&at| self.live[usize::from(at)]) {
            let sequence = &self.rules.sequences[usize::from(at)];
            let first = sequence.steps.first().unwrap_or(&sequence.consumer);
            let is_any = plan.holds(first.or_is, site);
            if !is_any && !plan.holds(first.is, site) {
                continue;
            }
            let needs = first.needs.map_or(FOREVER, |needs| plan.value(needs, site).clamp(0, FOREVER.into()) as u8);
            let key = sequence.key.map_or(0, |(key, _)| plan.value(key, site));
            let threat = |regs, is_rough| {
                let stage = Stage { sequence: at, step: 0, regs, tuple: regs, second: Reg::NONE, key, is_rough };
                Threat { stage, needs, passed: 0, origin }
            };
            match &first.regs {
                _ if sequence.steps.is_empty() => {
                    _ = hear(&threat(Reg::NONE, false), Outcome::Strikes(FOREVER, None, false))
                }
                _ if needs == 0 => {}
                None => _ = add(threats, threat(Reg::NONE, false)),
                Some(selector) if is_any => {
                    selector.files().iter().for_each(|&file| _ = add(threats, threat(file, false)))
                }
                Some(selector) => {
                    let picked = site.inst.operands.iter().filter_map(|it| Some((selector.picks(it)?, it.indexed)));
                    picked.for_each(|(reg, is_rough)| _ = add(threats, threat(reg, is_rough)));
                }
            }
        }
    }

    /// Takes the threats across an instruction, without those that it starts. `hear` says whether a threat stays.
    pub fn advance(&self, threats: &mut Vec<Threat>, site: Site, hear: &mut impl FnMut(&Threat, Outcome) -> bool) {
        if site.inst.marked(Mark::Opaque) {
            threats.clear();
        }
        if threats.is_empty() || site.inst.is(Trait::Meta) {
            return;
        }
        let plan = self.rules.plan(site.inst.opcode);
        let mut spawned: SmallVec<[Threat; 4]> = SmallVec::new();
        // Threats at one step of one sequence stand together, and share what the instruction is to them.
        let mut role = Role::default();
        threats.retain_mut(|threat| {
            let sequence = &self.rules.sequences[usize::from(threat.stage.sequence)];
            if role.of != Some((threat.stage.sequence, threat.stage.step)) {
                role = Role::new(sequence, threat.stage, plan, site);
            }
            let distance = if threat.needs == FOREVER { 0 } else { role.distance };
            if role.is_next || role.is_any {
                match sequence.steps.get(usize::from(threat.stage.step) + 1) {
                    Some(next) => spawned.extend(role.continued(threat, next, distance, plan, site)),
                    None if role.strike(threat, sequence, plan, site).is_some_and(|it| !hear(threat, it)) => {
                        return false;
                    }
                    None => {}
                }
            }
            threat.passed = threat.passed.saturating_add(distance);
            if threat.missing() == 0 {
                hear(threat, Outcome::Expires);
                return false;
            }
            let is_hit = |reg: Reg| reg.overlaps(threat.stage.regs) || reg.overlaps(threat.stage.second);
            if !role.ends && role.overwrites && site.inst.writes().any(is_hit) {
                spawned.extend(left_after_writes(threat, site.inst));
                return false;
            }
            !role.ends
        });
        spawned.into_iter().for_each(|threat| _ = add(threats, threat));
    }

    /// Takes the threats across instruction `index`.
    #[inline]
    pub fn step(
        &self,
        threats: &mut Vec<Threat>,
        index: usize,
        site: Site,
        mut hear: impl FnMut(&Threat, Outcome) -> bool,
    ) {
        self.advance(threats, site, &mut hear);
        if !site.inst.is(Trait::Meta) {
            self.produce(threats, Some(index as u32), site, &mut hear);
        }
    }

    /// Whether a threat's rule is one whose breach is a violation.
    pub fn is_error(&self, threat: &Threat) -> bool {
        let rule = self.rules.sequences[usize::from(threat.stage.sequence)].rule;
        self.rules.rules[usize::from(rule)].level == Level::Error
    }

    /// A threat goes at its first certain strike, so that one fault is not reported at every later use.
    pub(crate) fn stays(&self, threat: &Threat, outcome: &Outcome) -> bool {
        self.every_use || matches!(outcome, Outcome::Strikes(_, _, true)) || !self.is_error(threat)
    }

    /// The threats after a block, given those before it. `found` gets the block's hazards.
    fn through(&self, machine: &Machine, block: usize, before: &[Threat], found: &mut Found) -> Vec<Threat> {
        let mut threats = before.to_vec();
        for index in machine.function.blocks[block].insts.clone() {
            self.step(&mut threats, index, machine.site(index), |threat, outcome| {
                if let Outcome::Strikes(missing, register, is_rough) = outcome {
                    let (at, producer) = (threat.stage.sequence, threat.origin.map(|it| it as usize));
                    let hazard = Hazard::new(
                        self.rules.sequences[usize::from(at)].rule,
                        producer,
                        index,
                        Cause::Sequence(at, missing),
                    );
                    found.hazards.push(Hazard { register, doubt: is_rough.then(|| INDEXED.to_owned()), ..hazard });
                }
                self.stays(threat, &outcome)
            });
        }
        threats.iter_mut().for_each(|it| (it.needs, it.passed) = (it.missing(), 0));
        threats
    }

    /// The threats before each block that can run. `found` gets the hazards that they leave.
    pub fn solve(&self, machine: &Machine, found: &mut Found) -> Vec<Option<Vec<Threat>>> {
        found.solving(machine, self.entry(machine), join, |block, before, found| {
            self.through(machine, block, before, found)
        })
    }

    /// The threats before each block that can run.
    pub fn invariants(&self, machine: &Machine) -> Vec<Option<Vec<Threat>>> {
        self.solve(machine, &mut Found::default())
    }
}

/// What an instruction is to the threats at one step of one sequence.
#[derive(Default)]
struct Role {
    of: Option<(u16, u8)>,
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
    fn new(sequence: &Sequence, stage: Stage, plan: &Plan, site: Site) -> Role {
        let step = &sequence.steps[usize::from(stage.step)];
        let next = sequence.steps.get(usize::from(stage.step) + 1).unwrap_or(&sequence.consumer);
        Role {
            of: Some((stage.sequence, stage.step)),
            is_next: plan.holds(next.is, site),
            is_any: plan.holds(next.or_is, site),
            ends: plan.holds(step.ends, site),
            overwrites: plan.holds(step.overwritten_by, site),
            distance: plan.value(sequence.counts, site).clamp(0, FOREVER.into()) as u8,
        }
    }

    fn strike(&self, threat: &Threat, sequence: &Sequence, plan: &Plan, site: Site) -> Option<Outcome> {
        let (stage, consumer) = (threat.stage, &sequence.consumer);
        let mut outcome = (None, stage.is_rough);
        if let Some(selector) = consumer.regs.as_ref().filter(|_| !self.is_any) {
            let (reg, operand) = matching(consumer, stage, site.inst).min_by_key(|it| it.1.indexed)?;
            outcome = (reg.intersection(stage.regs), stage.is_rough || operand.indexed);
            if stage.second != Reg::NONE && !selector.regs(site.inst).any(|reg| reg.overlaps(stage.second)) {
                return None;
            }
        }
        let missing = threat.missing().saturating_sub(plan.value(consumer.slack, site).clamp(0, FOREVER.into()) as u8);
        let has_key = sequence.key.is_none_or(|(key, same)| (plan.value(key, site) == stage.key) == same);
        (missing > 0 && has_key).then_some(Outcome::Strikes(missing, outcome.0, outcome.1))
    }

    fn continued(&self, threat: &Threat, next: &Step, distance: u8, plan: &Plan, site: Site) -> SmallVec<[Threat; 2]> {
        let (needs, passed) = match next.needs {
            Some(needs) => (plan.value(needs, site).clamp(0, FOREVER.into()) as u8, 0),
            None => (threat.needs, threat.passed.saturating_add(distance)),
        };
        let stage = Stage { step: threat.stage.step + 1, ..threat.stage };
        let through = |(reg, operand): (Reg, &Operand)| {
            let stage = Stage { is_rough: stage.is_rough || operand.indexed, ..stage };
            match next.matching {
                Match::Narrow => Stage { regs: reg.intersection(stage.regs).unwrap_or(reg), tuple: reg, ..stage },
                Match::Second => Stage { second: reg, ..stage },
                _ => stage,
            }
        };
        let unconditional = (self.is_any || next.regs.is_none()).then_some(stage);
        let stages = matching(next, stage, site.inst).map(through).chain(unconditional);
        stages.filter(|_| needs > passed).map(|stage| Threat { stage, needs, passed, ..*threat }).collect()
    }
}

/// The parts of a threat that an instruction's writes leave. A write to an unknown register takes nothing away.
fn left_after_writes(threat: &Threat, inst: &Inst) -> SmallVec<[Threat; 2]> {
    let mut parts: SmallVec<[Threat; 2]> = SmallVec::from_elem(*threat, 1);
    for written in inst.operands.iter().filter(|it| it.written && !it.indexed).filter_map(Operand::reg) {
        let cut = |part: Threat| {
            part.stage.regs.without(written).map(move |regs| Threat { stage: Stage { regs, ..part.stage }, ..part })
        };
        parts = parts.into_iter().filter(|part| !written.contains(part.stage.second)).flat_map(cut).collect();
    }
    parts
}
