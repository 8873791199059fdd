//! The spec for one target, with what each opcode makes of it.

use super::class::Class;
use super::code::{Code, Formula};
use super::compile::{Compiler, NO_WAIT};
use super::computation::{Computation, Definitions};
use super::entries::*;
use super::expr::Expr;
use super::file::{Builtin, Level, Text};
use super::ids::{CounterId, EventId, IdSet, OrderingId, RuleId, SequenceId, Test};
use crate::{Field, Inst, Opcode, Result, Target};
use index_vec::{Idx, IndexVec};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use strum::EnumCount;

/// What can apply to one opcode. The readers ask about every instruction, so all of this is worked out once.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub tests: IndexVec<Test, Code>,
    /// The classes, each folded when it is first asked for.
    pub classes: Box<[OnceLock<Code>]>,
    pub computation: OnceLock<Option<Computation>>,
    /// The counters that it may wait for.
    pub counters: Vec<CounterId>,
    /// The events that it may raise, those that it may end without a count, and those that it may be interlocked with.
    pub raises: IdSet<EventId>,
    pub ends: IdSet<EventId>,
    pub interlocks: IdSet<EventId>,
    /// The sequences that it may start or break by itself, and those whose consumer it may be.
    pub starts: Vec<SequenceId>,
    pub consumes: Vec<SequenceId>,
    /// The ordering obligations that may wait for it, and those that may fall due at it.
    pub owes: Vec<OrderingId>,
    pub collects: Vec<OrderingId>,
    /// The entries of [`Rules::lds`] that may describe it.
    pub lds: Vec<usize>,
}

/// The spec for one target.
pub struct Rules {
    /// The target.
    pub target: Target,
    /// A number that no other `Rules` has, for caches of what was proved under these.
    pub serial: u64,
    /// The name of its family.
    pub family: String,
    /// Its counters.
    pub counters: IndexVec<CounterId, Counter>,
    /// Its wait instructions.
    pub waits: Vec<WaitForm>,
    /// Its events.
    pub events: IndexVec<EventId, Event>,
    /// Its rules.
    pub rules: IndexVec<RuleId, Rule>,
    /// The sequences that they forbid.
    pub sequences: IndexVec<SequenceId, Sequence>,
    /// The completions that they ask for.
    pub orderings: IndexVec<OrderingId, OrderingObligation>,
    /// How instructions touch LDS.
    pub lds: Vec<LdsAccess>,
    pub(crate) classes: Vec<Code>,
    pub(crate) halves: Vec<Half>,
    pub(crate) unmodelled: Vec<Unmodelled>,
    pub(crate) modifiers: FxHashMap<String, Modifier>,
    pub(crate) tests: IndexVec<Test, Code>,
    pub(crate) compiler: Compiler,
    pub(crate) definitions: Mutex<Definitions>,
    pub(crate) plans: Vec<OnceLock<Box<Plan>>>,
    /// The rules of the other targets that code for this one may run on, once they are asked for.
    pub(crate) relatives: Mutex<FxHashMap<Target, Arc<Rules>>>,
}

impl Rules {
    #[inline]
    pub(crate) fn plan(&self, opcode: &Opcode) -> &Plan {
        self.plans[usize::from(opcode.id)].get_or_init(|| Box::new(self.make_plan(opcode)))
    }

    fn make_plan(&self, opcode: &Opcode) -> Plan {
        fn those<T, I: Idx, C: FromIterator<I>>(items: &IndexVec<I, T>, keep: impl Fn(&T) -> bool) -> C {
            items.indices().filter(|&id| keep(&items[id])).collect()
        }
        let mut classes = Vec::new();
        let tests: IndexVec<Test, Code> = self.tests.iter().map(|test| test.for_opcode(opcode, &mut classes)).collect();
        let constant = |test: Test| tests[test].constant();
        let may = |test| constant(test) != Some(0);
        let may_be = |step: &Step| may(step.is) || may(step.or_is);
        Plan {
            classes: (0..Class::COUNT).map(|_| OnceLock::new()).collect(),
            computation: OnceLock::new(),
            counters: those(&self.counters, |it| constant(it.count) != Some(NO_WAIT)),
            raises: those(&self.events, |it| may(it.is)),
            interlocks: those(&self.events, |it| may(it.interlocked)),
            ends: those(&self.events, |it| may(it.ends)),
            starts: those(&self.sequences, |it| may_be(it.steps.first().unwrap_or(&it.consumer))),
            consumes: those(&self.sequences, |it| may_be(&it.consumer)),
            owes: those(&self.orderings, |it| may(it.pending)),
            collects: those(&self.orderings, |it| may(it.before)),
            lds: (0..self.lds.len()).filter(|&at| may(self.lds[at].is)).collect(),
            tests,
        }
    }

    /// The form of an instruction that does nothing but wait, for counts that it states in full.
    pub fn wait_form(&self, inst: &Inst) -> Option<&WaitForm> {
        let is_plain = inst.opcode.has(Field::Simm16) && inst.reads().next().is_none();
        self.waits.iter().find(|form| is_plain && form.opcode.stem == inst.opcode.stem)
    }

    /// The rule behind a built-in check, unless it is switched off.
    pub fn builtin(&self, wanted: Builtin) -> Option<RuleId> {
        self.rules.position(|rule| rule.builtin == Some(wanted))
    }

    /// Whether to break a rule is a violation, and not just a warning.
    pub fn is_error(&self, rule: RuleId) -> bool {
        self.rules[rule].level == Level::Error
    }

    /// Whether some access can upset the order in which a counter's events complete.
    pub fn may_disorder(&self, counter: CounterId) -> bool {
        let may = |event: &Event| self.tests[event.disorders].constant() != Some(0);
        self.events.iter().any(|event| event.counter == counter && may(event))
    }

    /// The counter with this name.
    pub fn counter_named(&self, name: &str) -> Option<CounterId> {
        self.counters.position(|counter| counter.name.eq_ignore_ascii_case(name))
    }

    /// Compiles expressions from outside the spec, which may use the spec's classes.
    pub fn formulas<'t>(&self, texts: impl IntoIterator<Item = &'t Text>) -> Result<Vec<Formula>> {
        let mut compiler = self.compiler.clone();
        texts.into_iter().map(|text| compiler.text(text).map(Formula)).collect()
    }

    /// Compiles a formula in the language of `[values]`.
    pub fn computation(&self, expr: &Expr) -> std::result::Result<Computation, String> {
        self.definitions.lock().unwrap_or_else(PoisonError::into_inner).compile(expr, &self.compiler, 0)
    }

    /// An entry of `[values]`. The lint has compiled them all.
    pub fn definition(&self, name: &str) -> Option<Computation> {
        self.definitions.lock().unwrap_or_else(PoisonError::into_inner).get(name, &self.compiler, 0).ok().flatten()
    }

    /// How long each range of an access to LDS is, and then where they start; nothing if that is not known.
    pub fn extent(&self, access: &LdsAccess) -> Result<Vec<Computation>> {
        access.extent.iter().map(|text| self.computation(&text.expr()?).map_err(|cause| text.error(cause))).collect()
    }

    /// Whether the spec has an event of this name, on any target.
    pub fn knows_event(&self, name: &str) -> bool {
        self.compiler.file.event.iter().any(|event| event.name.as_str() == name)
    }

    /// The number behind one of the spec's symbols.
    pub fn symbol(&self, name: &str) -> Option<i64> {
        self.compiler.file.symbols.get(name).copied()
    }
}
