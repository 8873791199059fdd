//! The analysis of pending operations: results, sources, and ordering obligations.
//!
//! The state is a set of tokens. Each says "an operation that holds this subject may be pending, and has at least this
//! age". A wait drops the tokens that it completes, issue ages them, and a join is the union. A token is dropped when
//! another covers it: the same event and subject, or a wider one, at an age no greater. Ages only fall at joins and
//! there are finitely many subjects, so the fixed point exists, and holds for every path and trip count.

use crate::certify::Hold;
use crate::check::hazard::{Cause, Doubt, Found, Hazard, Options, SATURATION};
use crate::check::machine::{Effect, Machine, Track};
use index_vec::IndexVec;
use waitless_ir::spec::{Builtin, Event, EventId, OrderingId, RuleId};
use waitless_ir::{Class, Meaning, Operand, Reg, Rules, Trait};

/// Whether whatever conflicts with `inner` conflicts with `outer`.
#[inline]
pub fn includes(outer: Hold, inner: Hold) -> bool {
    match (outer, inner) {
        (Hold::Result(outer), Hold::Result(inner)) => outer.contains(inner),
        _ => outer == inner,
    }
}

/// An operation that may be pending, and one thing that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Token {
    /// What it holds.
    pub subject: Hold,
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
        self.track.covers(other.track) && includes(self.subject, other.subject) && self.is_rough <= other.is_rough
    }
}

/// How an instruction meets a token.
#[derive(Clone, Copy, Debug)]
pub struct Conflict {
    /// The rule that is broken if the operation is pending.
    pub rule: RuleId,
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
    read: Option<RuleId>,
    overwrite: Option<RuleId>,
    disputed: Option<RuleId>,
    source: Option<RuleId>,
    /// Whether each ordering obligation is to be checked, and falls due at some instruction.
    orderings: IndexVec<OrderingId, bool>,
    every_use: bool,
}

impl<'a> Counters<'a> {
    /// Selects the rules.
    pub fn new(machine: &Machine<'a>, options: &Options) -> Self {
        let rules = machine.rules;
        let is_wanted = |rule: &RuleId| options.checks(*rule, rules) && machine.is_allocated();
        let mut orderings = index_vec::index_vec![false; rules.orderings.len()];
        for id in machine.meanings().flat_map(Meaning::collects) {
            orderings[id] = options.checks(rules.orderings[id].rule, rules);
        }
        let builtin = |builtin| rules.builtin(builtin).filter(is_wanted);
        let [read, overwrite, disputed, source] =
            [Builtin::Read, Builtin::Overwrite, Builtin::OverwriteDisputed, Builtin::Source].map(builtin);
        Counters { rules, read, overwrite, disputed, source, orderings, every_use: options.every_use }
    }

    fn checks_registers(&self) -> bool {
        self.read.or(self.overwrite).or(self.disputed).or(self.source).is_some()
    }

    /// What other code may have left pending: at the start of a function that is called, or else after a call.
    fn foreign(&self, origin: Option<u32>, mut each: impl FnMut(Token)) {
        let is_left = |event: &Event| event.is_access && (origin.is_none() || event.outlives_calls);
        for (id, event) in self.rules.events.iter_enumerated().filter(|(_, event)| is_left(event)) {
            let mut leave =
                |subject| each(Token { subject, track: Track::foreign(id, self.rules), is_rough: false, origin });
            if self.checks_registers() && !event.outlives_calls {
                event.results.iter().flat_map(|it| it.files()).for_each(|&file| leave(Hold::Result(file)));
                event.sources.iter().flat_map(|it| it.files()).for_each(|&file| leave(Hold::Source(file)));
            }
            let owed =
                self.rules.orderings.iter_enumerated().filter(|(_, it)| it.from_caller && it.events.contains(id));
            owed.filter(|&(id, _)| self.orderings[id]).for_each(|(id, _)| leave(Hold::Ordering { id, key: 0 }));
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
    pub fn births(&self, index: usize, meaning: Meaning, effect: &Effect, mut each: impl FnMut(Token)) {
        let origin = Some(index as u32);
        if effect.calls {
            self.foreign(origin, &mut each);
        }
        for id in effect.raises.iter() {
            let (event, track) = (&self.rules.events[id], Track::born(id, effect, self.rules));
            for operand in meaning.inst.operands.iter().filter(|_| self.checks_registers()) {
                let result = event.results.as_ref().and_then(|it| it.picks(operand)).map(Hold::Result);
                let source = event.sources.as_ref().and_then(|it| it.picks(operand)).map(Hold::Source);
                let is_rough = operand.indexed;
                result.into_iter().chain(source).for_each(|subject| each(Token { subject, track, is_rough, origin }));
            }
            for id in meaning.owes(id).filter(|&id| self.orderings[id]) {
                let subject =
                    Hold::Ordering { id, key: self.rules.orderings[id].same.map_or(0, |it| meaning.value(it)) };
                each(Token { subject, track, is_rough: false, origin });
            }
        }
    }

    /// The gravest rule that an instruction breaks if an event that holds `subject` is pending.
    #[inline]
    pub fn conflict(&self, subject: Hold, event: EventId, meaning: Meaning) -> Option<Conflict> {
        match subject {
            Hold::Result(reg) | Hold::Source(reg) => {
                let word = reg.aligned(1);
                let is_near = meaning.inst.operands.iter().any(|it| it.reg().is_some_and(|used| used.overlaps(word)));
                is_near.then(|| self.register_conflict(subject, reg, &self.rules.events[event], meaning)).flatten()
            }
            Hold::Ordering { id, key } => {
                let ordering = &self.rules.orderings[id];
                let is_due = meaning.is(ordering.before) && ordering.same.is_none_or(|it| meaning.value(it) == key);
                is_due.then_some(Conflict { rule: ordering.rule, register: None, is_rough: false })
            }
            Hold::Lds(_) => None,
        }
    }

    fn register_conflict(&self, subject: Hold, held: Reg, event: &Event, meaning: Meaning) -> Option<Conflict> {
        if meaning.inst.is(Trait::Meta) || !meaning.is(event.against) {
            return None;
        }
        let held = if meaning.is(Class::WholeRegister) { held.aligned(1) } else { held };
        let meet = |operand: &Operand| {
            let register = operand.reg()?.intersection(held)?;
            let rule = match (subject, operand.written) {
                (Hold::Result(_), false) => self.read,
                (Hold::Result(_), true) if meaning.is(event.overwrite_free) => None,
                (Hold::Result(_), true) if meaning.is(event.overwrite_disputed) => self.disputed,
                (Hold::Result(_), true) => self.overwrite,
                (_, written) => self.source.filter(|_| written),
            };
            Some(Conflict { rule: rule?, register: Some(register), is_rough: operand.indexed })
        };
        let gravity = |it: &Conflict| (self.rules.rules[it.rule].level, it.is_rough, it.rule);
        meaning.inst.operands.iter().filter_map(meet).min_by_key(gravity)
    }

    /// Whether an instruction lifts an ordering obligation, or waits by itself for the event whose source it overwrites.
    #[inline]
    pub fn lifts(&self, subject: Hold, event: EventId, meaning: Meaning) -> bool {
        match subject {
            Hold::Ordering { id, .. } => meaning.is(self.rules.orderings[id].until),
            Hold::Source(held) => {
                meaning.is(self.rules.events[event].interlocked) && meaning.inst.writes().any(|reg| reg.overlaps(held))
            }
            Hold::Result(_) | Hold::Lds(_) => false,
        }
    }

    /// Takes the tokens across an instruction. `meet` hears of each conflict, and says whether the token stays.
    #[inline]
    pub fn step(
        &self,
        tokens: &mut Vec<Token>,
        index: usize,
        meaning: Meaning,
        effect: &Effect,
        mut meet: impl FnMut(&Token, Conflict) -> bool,
    ) {
        let is_idle = effect.is_idle();
        if tokens.is_empty() && is_idle {
            return;
        }
        tokens.retain_mut(|token| {
            let stays = (is_idle || token.track.survives(effect, self.rules))
                && self.conflict(token.subject, token.track.own.event, meaning).is_none_or(|it| meet(token, it))
                && !self.lifts(token.subject, token.track.own.event, meaning);
            stays && (is_idle || token.track.aged(effect, self.rules).map(|track| token.track = track).is_some())
        });
        if !is_idle {
            self.births(index, meaning, effect, |token| _ = add(tokens, token));
        }
    }

    /// Takes the tokens across an instruction of a function, whatever conflicts they meet.
    pub(crate) fn pass(&self, tokens: &mut Vec<Token>, machine: &Machine, index: usize) {
        self.step(tokens, index, machine.meaning(index), &machine.effects[index], |_, _| true);
    }

    /// A token goes at its first certain violation, so that one missing wait is not reported at every later use.
    pub(crate) fn stays(&self, token: &Token, conflict: Conflict) -> bool {
        let is_error = self.rules.is_error(conflict.rule);
        !token.track.is_saturated(self.rules) && (self.every_use || !is_error || token.is_rough || conflict.is_rough)
    }

    /// The tokens before each block that can run. `found` gets the hazards that they leave.
    pub fn solve(&self, machine: &Machine, found: &mut Found) -> Vec<Option<Vec<Token>>> {
        found.solving(machine, self.entry(machine), join, |block, before, found| {
            let mut tokens = before.to_vec();
            for index in machine.function.blocks[block].insts.clone() {
                self.step(&mut tokens, index, machine.meaning(index), &machine.effects[index], |token, conflict| {
                    let cause = match token.subject {
                        Hold::Ordering { id, .. } => Cause::Owed(id, token.track),
                        _ => Cause::Pending(token.track),
                    };
                    let doubt = (token.is_rough || conflict.is_rough).then_some(Doubt::Indexed);
                    let hazard = Hazard::new(conflict.rule, token.origin.map(|it| it as usize), index, cause);
                    match token.track.is_saturated(self.rules) {
                        true => found.assume(SATURATION),
                        false => found.hazards.push(Hazard { register: conflict.register, doubt, ..hazard }),
                    }
                    self.stays(token, conflict)
                });
            }
            tokens
        })
    }

    /// The tokens before each block that can run.
    pub fn invariants(&self, machine: &Machine) -> Vec<Option<Vec<Token>>> {
        self.solve(machine, &mut Found::default())
    }
}
