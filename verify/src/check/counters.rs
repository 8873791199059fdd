//! The analysis of pending operations: results, sources, and the duties that ask for completion.
//!
//! The state is a set of tokens. Each says "an operation that holds this subject may be pending, and has at least this
//! age". A wait drops the tokens that it completes, issue ages them, and a join is the union. A token is dropped when
//! another covers it: the same event and subject, or a wider one, at an age no greater. Ages only fall at joins and
//! there are finitely many subjects, so the fixed point exists, and holds for every path and trip count.

use crate::check::hazard::{Cause, Found, Hazard, INDEXED, Options, SATURATION};
use crate::check::machine::{Effect, Machine, Track, bits};
use waitless_ir::spec::{Builtin, Event, Level, Plan};
use waitless_ir::{Operand, Reg, Rules, Site, Trait};

/// What a pending operation holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    /// Registers that it has yet to write.
    Result(Reg),
    /// Registers that it has yet to read.
    Source(Reg),
    /// One of [`Rules::duties`], with the value that the collecting instruction must share.
    Duty(u16, i64),
}

impl Subject {
    /// Whether whatever conflicts with `other` conflicts with this.
    #[inline]
    pub fn includes(self, other: Subject) -> bool {
        match (self, other) {
            (Subject::Result(this), Subject::Result(other)) => this.contains(other),
            _ => self == other,
        }
    }
}

/// An operation that may be pending, and one thing that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Token {
    /// What it holds.
    pub subject: Subject,
    /// How far it has come.
    pub track: Track,
    /// Whether the subject is only a range in which the true register lies.
    pub is_rough: bool,
    /// An instruction that can have left this token; none if the caller has.
    pub origin: Option<u32>,
}

impl Token {
    #[inline]
    fn covers(&self, other: &Token) -> bool {
        self.track.covers(other.track) && self.subject.includes(other.subject) && self.is_rough <= other.is_rough
    }
}

/// How an instruction meets a token.
#[derive(Clone, Copy, Debug)]
pub struct Conflict {
    /// The rule that is broken if the operation is pending.
    pub rule: u16,
    /// The register that both use.
    pub register: Option<Reg>,
    /// Whether the instruction's register is only a range.
    pub is_rough: bool,
}

/// Adds a token unless one covers it, and says whether it did.
pub(crate) fn add(tokens: &mut Vec<Token>, new: Token) -> bool {
    let is_new = !tokens.iter().any(|token| token.covers(&new));
    if is_new {
        tokens.retain(|token| !new.covers(token));
        tokens.push(new);
    }
    is_new
}

pub(crate) fn join(known: &mut Vec<Token>, more: &[Token]) -> bool {
    known != more && more.iter().filter(|&&token| add(known, token)).count() > 0
}

/// The rules about pending operations that apply to one function.
pub struct Counters<'a> {
    rules: &'a Rules,
    read: Option<u16>,
    overwrite: Option<u16>,
    disputed: Option<u16>,
    source: Option<u16>,
    /// Whether each duty is to be checked, and some instruction calls it in.
    duties: Vec<bool>,
    every_use: bool,
}

impl<'a> Counters<'a> {
    /// Selects the rules.
    pub fn new(machine: &Machine<'a>, options: &Options) -> Self {
        let rules = machine.rules;
        let is_wanted = |rule: &u16| options.checks(*rule, rules) && machine.is_allocated();
        let mut duties = vec![false; rules.duties.len()];
        for index in 0..machine.function.insts.len() {
            let (site, plan) = (machine.site(index), rules.plan(machine.function.insts[index].opcode));
            for at in plan.collects.iter().map(|&at| usize::from(at)) {
                duties[at] = duties[at]
                    || options.checks(rules.duties[at].rule, rules) && plan.holds(rules.duties[at].before, site);
            }
        }
        let builtin = |builtin| rules.builtin(builtin).filter(is_wanted);
        let [read, overwrite, disputed, source] =
            [Builtin::Read, Builtin::Overwrite, Builtin::OverwriteDisputed, Builtin::Source].map(builtin);
        Counters { rules, read, overwrite, disputed, source, duties, every_use: options.every_use }
    }

    fn checks_registers(&self) -> bool {
        self.read.or(self.overwrite).or(self.disputed).or(self.source).is_some()
    }

    /// What other code may have left pending: at the start of a function that is called, or else after a call.
    fn foreign(&self, origin: Option<u32>, mut each: impl FnMut(Token)) {
        for (id, event) in
            (0..).zip(&self.rules.events).filter(|(_, it)| it.is_access && (origin.is_none() || it.outlives_calls))
        {
            let mut leave =
                |subject| each(Token { subject, track: Track::foreign(id, self.rules), is_rough: false, origin });
            if self.checks_registers() && !event.outlives_calls {
                event.results.iter().flat_map(|it| it.files()).for_each(|&file| leave(Subject::Result(file)));
                event.sources.iter().flat_map(|it| it.files()).for_each(|&file| leave(Subject::Source(file)));
            }
            let duties =
                (0..).zip(&self.rules.duties).filter(|(at, duty)| self.duties[usize::from(*at)] && duty.from_caller);
            duties.filter(|(_, duty)| duty.events >> id & 1 == 1).for_each(|(at, _)| leave(Subject::Duty(at, 0)));
        }
    }

    /// The tokens at the start of a function.
    pub fn entry(&self, machine: &Machine) -> Vec<Token> {
        let mut tokens = Vec::new();
        if machine.is_callable() {
            self.foreign(None, |token| tokens.push(token));
        }
        tokens
    }

    /// The tokens that instruction `index` leaves.
    pub fn births(&self, index: usize, site: Site, effect: &Effect, mut each: impl FnMut(Token)) {
        let (plan, origin) = (self.rules.plan(site.inst.opcode), Some(index as u32));
        if effect.calls {
            self.foreign(origin, &mut each);
        }
        for id in bits(effect.raises) {
            let (event, track) = (&self.rules.events[usize::from(id)], Track::born(id, effect, self.rules));
            for operand in site.inst.operands.iter().filter(|_| self.checks_registers()) {
                let result = event.results.as_ref().and_then(|it| it.picks(operand)).map(Subject::Result);
                let source = event.sources.as_ref().and_then(|it| it.picks(operand)).map(Subject::Source);
                result
                    .into_iter()
                    .chain(source)
                    .for_each(|subject| each(Token { subject, track, is_rough: operand.indexed, origin }));
            }
            for &at in plan.owes.iter().filter(|&&at| self.duties[usize::from(at)]) {
                let duty = &self.rules.duties[usize::from(at)];
                if duty.events >> id & 1 == 1 && plan.holds(duty.pending, site) {
                    let subject = Subject::Duty(at, duty.same.map_or(0, |same| plan.value(same, site)));
                    each(Token { subject, track, is_rough: false, origin });
                }
            }
        }
    }

    /// The gravest rule that an instruction breaks if an event that holds `subject` is pending.
    #[inline]
    pub fn conflict(&self, subject: Subject, event: u8, site: Site, plan: &Plan) -> Option<Conflict> {
        match subject {
            Subject::Result(reg) | Subject::Source(reg) => {
                let word = reg.aligned(1);
                let is_near = site.inst.operands.iter().any(|it| it.reg().is_some_and(|used| used.overlaps(word)));
                is_near
                    .then(|| self.register_conflict(subject, reg, &self.rules.events[usize::from(event)], site, plan))
                    .flatten()
            }
            Subject::Duty(at, key) => {
                let duty = &self.rules.duties[usize::from(at)];
                let is_due =
                    plan.holds(duty.before, site) && duty.same.is_none_or(|same| plan.value(same, site) == key);
                is_due.then_some(Conflict { rule: duty.rule, register: None, is_rough: false })
            }
        }
    }

    fn register_conflict(
        &self,
        subject: Subject,
        held: Reg,
        event: &Event,
        site: Site,
        plan: &Plan,
    ) -> Option<Conflict> {
        if site.inst.is(Trait::Meta) || !plan.holds(event.against, site) {
            return None;
        }
        let held = if plan.holds(self.rules.classes.whole_register, site) { held.aligned(1) } else { held };
        let meet = |operand: &Operand| {
            let register = operand.reg()?.intersection(held)?;
            let rule = match (subject, operand.written) {
                (Subject::Result(_), false) => self.read,
                (Subject::Result(_), true) if plan.holds(event.overwrite_free, site) => None,
                (Subject::Result(_), true) if plan.holds(event.overwrite_disputed, site) => self.disputed,
                (Subject::Result(_), true) => self.overwrite,
                (_, written) => self.source.filter(|_| written),
            };
            Some(Conflict { rule: rule?, register: Some(register), is_rough: operand.indexed })
        };
        let gravity = |it: &Conflict| (self.rules.rules[usize::from(it.rule)].level, it.is_rough, it.rule);
        site.inst.operands.iter().filter_map(meet).min_by_key(gravity)
    }

    /// Whether an instruction lifts a duty, or waits by itself for the event whose source it overwrites.
    #[inline]
    pub fn lifts(&self, subject: Subject, event: u8, site: Site, plan: &Plan) -> bool {
        match subject {
            Subject::Duty(at, _) => plan.holds(self.rules.duties[usize::from(at)].until, site),
            Subject::Source(held) => {
                plan.holds(self.rules.events[usize::from(event)].interlocked, site)
                    && site.inst.writes().any(|reg| reg.overlaps(held))
            }
            Subject::Result(_) => false,
        }
    }

    /// Takes the tokens across an instruction. `meet` hears of each conflict, and says whether the token stays.
    #[inline]
    pub fn step(
        &self,
        tokens: &mut Vec<Token>,
        index: usize,
        site: Site,
        effect: &Effect,
        mut meet: impl FnMut(&Token, Conflict) -> bool,
    ) {
        let is_idle = effect.is_idle();
        if tokens.is_empty() && is_idle {
            return;
        }
        let plan = self.rules.plan(site.inst.opcode);
        tokens.retain_mut(|token| {
            let stays = (is_idle || token.track.survives(effect, self.rules))
                && self.conflict(token.subject, token.track.own.event, site, plan).is_none_or(|it| meet(token, it))
                && !self.lifts(token.subject, token.track.own.event, site, plan);
            stays && (is_idle || token.track.aged(effect, self.rules).map(|track| token.track = track).is_some())
        });
        if !is_idle {
            self.births(index, site, effect, |token| {
                add(tokens, token);
            });
        }
    }

    /// A token goes at its first certain violation, so that one missing wait is not reported at every later use.
    pub(crate) fn stays(&self, token: &Token, conflict: Conflict) -> bool {
        let is_error = self.rules.rules[usize::from(conflict.rule)].level == Level::Error;
        !token.track.is_saturated(self.rules) && (self.every_use || !is_error || token.is_rough || conflict.is_rough)
    }

    /// The tokens after a block, given those before it. `found` gets the block's hazards.
    fn through(&self, machine: &Machine, block: usize, before: &[Token], found: &mut Found) -> Vec<Token> {
        let mut tokens = before.to_vec();
        for index in machine.function.blocks[block].insts.clone() {
            self.step(&mut tokens, index, machine.site(index), &machine.effects[index], |token, conflict| {
                let cause = match token.subject {
                    Subject::Duty(at, _) => Cause::Owed(at, token.track),
                    _ => Cause::Pending(token.track),
                };
                let doubt = (token.is_rough || conflict.is_rough).then(|| INDEXED.to_owned());
                let hazard = Hazard::new(conflict.rule, token.origin.map(|it| it as usize), index, cause);
                match token.track.is_saturated(self.rules) {
                    true => found.assume(SATURATION),
                    false => found.hazards.push(Hazard { register: conflict.register, doubt, ..hazard }),
                }
                self.stays(token, conflict)
            });
        }
        tokens
    }

    /// The tokens before each block that can run. `found` gets the hazards that they leave.
    pub fn solve(&self, machine: &Machine, found: &mut Found) -> Vec<Option<Vec<Token>>> {
        found.solving(machine, self.entry(machine), join, |block, before, found| {
            self.through(machine, block, before, found)
        })
    }

    /// The tokens before each block that can run.
    pub fn invariants(&self, machine: &Machine) -> Vec<Option<Vec<Token>>> {
        self.solve(machine, &mut Found::default())
    }
}
