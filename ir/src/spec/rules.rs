//! The spec for one target, ready to be asked about instructions.

use super::code::{Code, ENTRY_OPCODE, Site};
use super::compile::{Compiler, NO_WAIT};
use super::expr::Expr;
use super::file::{Builtin, Level, Match, RuleFamily, Text};
use super::pass::Pass;
use super::select::Selector;
use crate::{Field, Inst, Mark, Opcode, Result, Target};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// An expression of the spec, by its number in [`Rules`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Test(pub(crate) u16);

/// An expression from outside the spec, such as a latency model's.
#[derive(Clone, Debug)]
pub struct Formula(pub(super) Code);

impl Formula {
    /// Its value for an instruction.
    pub fn value(&self, site: Site) -> i64 {
        self.0.eval(site)
    }
}

/// A counter, by its place in [`Rules::counters`].
pub type CounterId = u8;

/// The counts that something waits for.
pub type Counts = SmallVec<[(CounterId, u8); 4]>;

/// A counter of pending events.
#[derive(Clone, Debug)]
pub struct Counter {
    /// Its name in assembly.
    pub name: String,
    /// The most that it can hold. A wait for this count waits for nothing.
    pub capacity: u8,
    /// Its count in an instruction.
    pub(crate) count: Test,
}

/// An instruction that does nothing but wait.
#[derive(Clone, Debug)]
pub struct WaitForm {
    /// Its opcode.
    pub opcode: &'static Opcode,
    /// The counters that it names, each with the bit ranges of its count.
    pub counts: Vec<(CounterId, Vec<[u8; 2]>)>,
    pub(crate) prefix: String,
}

impl WaitForm {
    /// Its immediate for these counts; the counters that are left out are not waited for.
    pub fn encode(&self, counts: &[(CounterId, u8)]) -> i64 {
        let mut bits = 0;
        for (counter, pieces) in &self.counts {
            let mut count = counts.iter().find(|it| it.0 == *counter).map_or(-1, |it| i64::from(it.1));
            for &[first, width] in pieces {
                bits |= (count & ((1 << width) - 1)) << first;
                count >>= width;
            }
        }
        bits
    }
}

/// Something that an instruction starts and a counter counts until it is over.
#[derive(Clone, Debug)]
pub struct Event {
    /// Its name in the spec.
    pub name: String,
    /// The instructions that raise it.
    pub is: Test,
    /// The counter that counts it.
    pub counter: CounterId,
    /// Events with the same queue end in the order of issue.
    pub queue: Option<u8>,
    /// Where it makes every count but 0 unreliable on its counter, while it is pending.
    pub disorders: Test,
    /// The registers that it has yet to write.
    pub results: Option<Selector>,
    /// The registers that it has yet to read.
    pub sources: Option<Selector>,
    /// The instructions that must respect those registers.
    pub against: Test,
    /// The instructions that may overwrite its results.
    pub overwrite_free: Test,
    /// The instructions of which sources disagree whether they may.
    pub overwrite_disputed: Test,
    /// The instructions that wait for it without a count.
    pub ends: Test,
    /// The instructions that wait for it by themselves if they overwrite one of its sources.
    pub interlocked: Test,
    /// Whether it is also over once the instruction's first event is.
    pub follows: bool,
    /// Whether it stands for the access itself, and not just for a hold on registers.
    pub is_access: bool,
    /// Whether it may stay pending across a call or a return.
    pub outlives_calls: bool,
}

/// A rule, as far as a report needs it.
#[derive(Clone, Debug)]
pub struct Rule {
    /// Its name.
    pub name: String,
    /// Its group.
    pub family: RuleFamily,
    /// What breaking it means.
    pub level: Level,
    /// What it forbids, in a sentence.
    pub about: String,
    /// Where it comes from.
    pub source: String,
    /// The pass of LLVM that is to keep it.
    pub pass: Pass,
    /// Which built-in check it names, if any.
    pub builtin: Option<Builtin>,
}

/// One instruction of a forbidden sequence, and what holds from there to the next.
#[derive(Clone, Debug)]
pub struct Step {
    /// The instructions that can be this step.
    pub is: Test,
    /// Instructions that are this step whatever their registers.
    pub or_is: Test,
    /// The registers that tie it to the other steps.
    pub regs: Option<Selector>,
    /// How they must relate to the producer's.
    pub matching: Match,
    /// The distance that makes it harmless, if this step sets one.
    pub needs: Option<Test>,
    /// The instructions after this step that make it harmless.
    pub ends: Test,
    /// The instructions whose writes take registers out of it.
    pub overwritten_by: Test,
    /// On the consumer: how much of the distance may be missing.
    pub slack: Test,
}

/// The `needs` of a hazard that no distance ends.
pub const FOREVER: u8 = u8::MAX;

/// How `fix` breaks a forbidden sequence.
#[derive(Clone, Debug)]
pub enum Repair {
    /// `s_nop` for the missing distance.
    Nops,
    /// This instruction, once for each missing unit of distance.
    Pad(String),
    /// A wait.
    Wait(Counts),
    /// These instructions.
    Insert {
        /// Their text in assembly.
        lines: Vec<String>,
        /// The operand of the consumer whose register stands in for `v0`.
        borrow: Option<Field>,
        /// Whether they go after the producer instead of before the consumer.
        after_producer: bool,
    },
    /// A lower value in this field of the consumer.
    Lower(Field),
    /// New cache bits on the consumer.
    Cpol(Test),
    /// Another register for this operand of the consumer.
    Swap(Field),
}

/// Instructions that must not follow each other: a producer, perhaps more steps, and a consumer.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// Its place in [`Rules::rules`].
    pub rule: u16,
    /// The steps before the consumer. Without any, the consumer is forbidden by itself.
    pub steps: Vec<Step>,
    /// The last step.
    pub consumer: Step,
    /// How much distance each instruction adds.
    pub counts: Test,
    /// A value of the producer that the consumer's must equal (`true`) or differ from.
    pub key: Option<(Test, bool)>,
    /// How to mend it.
    pub repair: Repair,
}

/// Events that must be over before some instruction.
#[derive(Clone, Debug)]
pub struct Duty {
    /// Its place in [`Rules::rules`].
    pub rule: u16,
    /// The instructions whose events are meant.
    pub pending: Test,
    /// Which of their events, one bit each.
    pub events: u64,
    /// The instructions before which they must be over.
    pub before: Test,
    /// The instructions that lift the duty.
    pub until: Test,
    /// A value that both must share.
    pub same: Option<Test>,
    /// Whether other functions' events are meant too.
    pub from_caller: bool,
}

/// How a class of instructions touches LDS.
#[derive(Clone, Debug)]
pub struct LdsAccess {
    /// The class.
    pub is: Test,
    /// Whether it touches LDS at all.
    pub touches: bool,
    /// Whether it runs beside the wave's own LDS instructions.
    pub copy: bool,
    /// Whether copies of this kind keep their order.
    pub in_order: bool,
    /// Whether it acts once for the wave, whatever EXEC holds.
    pub per_wave: bool,
    /// Where its ranges start; none if that is not known.
    pub addresses: Vec<Expr>,
    /// How long each is.
    pub bytes: Expr,
}

/// Declares the classes that the checker itself asks for, under their names in the spec.
macro_rules! classes {
    ($($name:ident),* $(,)?) => {
        /// The classes that the checker itself asks for.
        #[derive(Clone, Debug)]
        pub struct Classes {
            $(#[doc = concat!("The spec's `", stringify!($name), "`.")] pub $name: Test,)*
        }

        impl Classes {
            pub(crate) fn new(mut test: impl FnMut(&str) -> Result<Test>) -> Result<Classes> {
                Ok(Classes { $($name: test(stringify!($name))?,)* })
            }
        }
    };
}

classes! {
    wait_states, longest_nop, leaves, memory_operation, synchronises, memories, written_memories, barrier_arrive,
    barrier_leave, cache_control, invalidate, write_back, may_need_cache_control, flat_to_lds, valu, flat_may_be_global,
    inert, whole_register, mask_bits, saved_exec_bits, named_exec_bits, new_banks, new_index_mode, new_skip, new_expert,
    relative_operands, route, overtaken_by, filler, padding, lowered, leaves_dirty_lines, literal_offset, unexpanded,
    reads_result, unstated_address_words, stranger, alu_wait, hint, longest_hazard, awaits_completion, may_trap,
    touches_exceptions, spares_vcc, spares_scc, omits_flat_scratch, omits_m0,
    faulty_branch_offset,
}

/// What can apply to one opcode.
#[derive(Debug, Default)]
pub struct Plan {
    code: Vec<Code>,
    /// The counters that it may wait for.
    pub(crate) counters: Vec<CounterId>,
    /// The events that it may raise.
    pub events: Vec<u8>,
    /// The events that it may end without a count, one bit each.
    pub ends: u64,
    /// The events with which it may be interlocked.
    interlocks: Vec<u8>,
    /// The sequences that it may start, or break by itself.
    pub starts: Vec<u16>,
    /// The sequences whose consumer it may be.
    pub consumes: Vec<u16>,
    /// The duties that may wait for it.
    pub owes: Vec<u16>,
    /// The duties that it may call in.
    pub collects: Vec<u16>,
    /// The entries of [`Rules::lds`] that may describe it.
    pub lds: Vec<u8>,
    /// Whether the reader may have to narrow its operands, or not follow it.
    pub(crate) is_special: bool,
    /// Whether it may change what later instructions mean.
    pub(crate) sets_mode: bool,
}

impl Plan {
    /// The value of a test for an instruction with this opcode.
    #[inline]
    pub fn value(&self, test: Test, site: Site) -> i64 {
        self.code[usize::from(test.0)].eval(site)
    }

    /// Whether a test holds for an instruction with this opcode.
    #[inline]
    pub fn holds(&self, test: Test, site: Site) -> bool {
        self.value(test, site) != 0
    }

    /// Whether a test holds for some instruction with this opcode, as far as the opcode shows.
    #[inline]
    pub fn may_hold(&self, test: Test) -> bool {
        self.code[usize::from(test.0)].constant() != Some(0)
    }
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
    pub counters: Vec<Counter>,
    /// Its wait instructions.
    pub waits: Vec<WaitForm>,
    /// Its events.
    pub events: Vec<Event>,
    /// Its rules.
    pub rules: Vec<Rule>,
    /// The sequences that they forbid.
    pub sequences: Vec<Sequence>,
    /// The completions that they ask for.
    pub duties: Vec<Duty>,
    /// How instructions touch LDS.
    pub lds: Vec<LdsAccess>,
    /// The classes that the checker asks for.
    pub classes: Classes,
    pub(crate) halves: Vec<(Test, Selector, bool)>,
    pub(crate) unmodelled: Vec<(Test, String)>,
    pub(crate) modifiers: FxHashMap<String, (Field, Option<i64>, u8)>,
    pub(crate) tests: Vec<Code>,
    pub(crate) compiler: Compiler,
    pub(crate) plans: Vec<OnceLock<Box<Plan>>>,
    /// The rules of the other targets that code for this one may run on, once they are asked for.
    pub(crate) relatives: Mutex<FxHashMap<Target, Arc<Rules>>>,
}

impl Rules {
    /// What can apply to an opcode.
    #[inline]
    pub fn plan(&self, opcode: &Opcode) -> &Plan {
        self.plans[usize::from(opcode.id)].get_or_init(|| Box::new(self.make_plan(opcode)))
    }

    fn make_plan(&self, opcode: &Opcode) -> Plan {
        fn those<T, I: TryFrom<usize>>(items: &[T], keep: impl Fn(&T) -> bool) -> Vec<I> {
            items.iter().enumerate().filter(|it| keep(it.1)).filter_map(|it| I::try_from(it.0).ok()).collect()
        }
        let mut classes = Vec::new();
        let code = self.tests.iter().map(|test| test.for_opcode(opcode, &mut classes)).collect();
        let plan = Plan { code, ..Plan::default() };
        let may = |test| plan.may_hold(test);
        let may_be = |step: &Step| may(step.is) || may(step.or_is);
        Plan {
            counters: those(&self.counters, |it| plan.code[usize::from(it.count.0)].constant() != Some(NO_WAIT)),
            events: those(&self.events, |it| may(it.is)),
            interlocks: those(&self.events, |it| may(it.interlocked)),
            ends: those(&self.events, |it| may(it.ends)).iter().fold(0, |bits, event: &u8| bits | 1 << event),
            starts: those(&self.sequences, |it| may_be(it.steps.first().unwrap_or(&it.consumer))),
            consumes: those(&self.sequences, |it| may_be(&it.consumer)),
            owes: those(&self.duties, |it| may(it.pending)),
            collects: those(&self.duties, |it| may(it.before)),
            lds: those(&self.lds, |it| may(it.is)),
            is_special: self.halves.iter().any(|it| may(it.0))
                || self.unmodelled.iter().any(|it| may(it.0))
                || may(self.classes.relative_operands)
                || may(self.classes.reads_result)
                || may(self.classes.unstated_address_words),
            sets_mode: [
                self.classes.new_banks,
                self.classes.new_index_mode,
                self.classes.new_skip,
                self.classes.new_expert,
            ]
            .iter()
            .any(|test| plan.code[usize::from(test.0)].constant() != Some(-1)),
            ..plan
        }
    }

    /// The rules that the same spec gives another target.
    pub(crate) fn for_target(&self, target: &Target) -> Result<Arc<Rules>> {
        let mut known = self.relatives.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(target) {
            known.insert(target.clone(), Arc::new(super::resolve::resolve(&self.compiler.file, target, false)?));
        }
        Ok(known[target].clone())
    }

    /// The value of a test for an instruction.
    #[inline]
    pub fn value(&self, test: Test, site: Site) -> i64 {
        self.plan(site.inst.opcode).value(test, site)
    }

    /// Whether a test holds for an instruction.
    #[inline]
    pub fn holds(&self, test: Test, site: Site) -> bool {
        self.value(test, site) != 0
    }

    /// The counts that an instruction waits for before it does anything else.
    #[inline]
    pub fn counts(&self, site: Site) -> Counts {
        let plan = self.plan(site.inst.opcode);
        let count = |&id: &CounterId| {
            let counter = &self.counters[usize::from(id)];
            let count = plan.value(counter.count, site);
            (count < counter.capacity.into()).then_some((id, count as u8))
        };
        let implied =
            plan.interlocks.iter().filter_map(|&event| self.implied_count(&self.events[usize::from(event)], site));
        plan.counters.iter().filter_map(count).chain(implied).collect()
    }

    /// The count that an instruction waits for because it overwrites a source of an event earlier in its block.
    fn implied_count(&self, event: &Event, site: Site) -> Option<(CounterId, u8)> {
        let (sources, capacity) = (event.sources.as_ref()?, self.counters[usize::from(event.counter)].capacity);
        let writes = || site.inst.operands.iter().filter(|it| it.written && !it.indexed).filter_map(|it| it.reg());
        writes().next().filter(|_| self.holds(event.interlocked, site))?;
        let raised = site.earlier().take(256).filter(|&earlier| self.holds(event.is, earlier));
        let is_overwritten = |it: Site| sources.regs(it.inst).any(|source| writes().any(|reg| reg.overlaps(source)));
        Some((event.counter, raised.take(capacity.into()).position(is_overwritten)? as u8))
    }

    /// The form of an instruction that does nothing but wait, for counts that it states in full.
    pub fn wait_form(&self, inst: &Inst) -> Option<&WaitForm> {
        let is_plain = inst.opcode.has(Field::Simm16) && inst.reads().next().is_none();
        self.waits.iter().find(|form| is_plain && form.opcode.stem == inst.opcode.stem)
    }

    /// How an instruction touches LDS, if it does.
    pub fn lds_access(&self, site: Site) -> Option<&LdsAccess> {
        let plan = self.plan(site.inst.opcode);
        let mut accesses = plan.lds.iter().map(|&at| &self.lds[usize::from(at)]);
        accesses.find(|access| plan.holds(access.is, site)).filter(|access| access.touches)
    }

    /// The rule behind a built-in check, unless it is switched off.
    pub fn builtin(&self, wanted: Builtin) -> Option<u16> {
        self.rules.iter().position(|rule| rule.builtin == Some(wanted)).map(|at| at as u16)
    }

    /// Whether some access can upset the order in which a counter's events complete.
    pub fn may_disorder(&self, counter: CounterId) -> bool {
        let may = |event: &Event| self.tests[usize::from(event.disorders.0)].constant() != Some(0);
        self.events.iter().any(|event| event.counter == counter && may(event))
    }

    /// The counter with this name.
    pub fn counter_named(&self, name: &str) -> Option<CounterId> {
        self.counters.iter().position(|counter| counter.name.eq_ignore_ascii_case(name)).map(|at| at as CounterId)
    }

    /// Compiles expressions from outside the spec, which may use the spec's classes.
    pub fn formulas<'t>(&self, texts: impl IntoIterator<Item = &'t Text>) -> Result<Vec<Formula>> {
        let mut compiler = self.compiler.clone();
        texts.into_iter().map(|text| compiler.text(text).map(Formula)).collect()
    }

    /// The value of one of the spec's classes or symbols for an instruction.
    pub fn named_value(&self, name: &str, site: Site) -> Option<i64> {
        self.compiler.class(name).map(|code| code.eval(site)).or_else(|| self.symbol(name))
    }

    /// One of the spec's classes, with all that an opcode decides folded in.
    pub fn class_for(&self, name: &str, opcode: &Opcode) -> Option<Formula> {
        self.compiler.class(name).map(|code| Formula(code.for_opcode(opcode, &mut Vec::new())))
    }

    /// Whether the spec has an event of this name, on any target.
    pub fn knows_event(&self, name: &str) -> bool {
        self.compiler.file.event.iter().any(|event| event.name.as_str() == name)
    }

    /// Whether a modifier of assembly ties its instruction to the neighbours.
    pub(crate) fn modifier_pins(&self, word: &str) -> bool {
        self.compiler.file.modifiers.get(word).is_some_and(|it| it.pins)
    }

    /// The number behind one of the spec's symbols.
    pub fn symbol(&self, name: &str) -> Option<i64> {
        self.compiler.file.symbols.get(name).copied()
    }

    /// What an opcode computes, as the spec's `values` state it.
    pub fn value_formula(&self, stem: &str) -> Option<&Text> {
        self.compiler.file.values.get(stem)
    }

    /// The instruction that stands for the start of a function, where other code has run before or not.
    pub fn entry_inst(after_caller: bool, line: u32) -> Inst {
        let mut inst = Inst::new(Opcode::known(ENTRY_OPCODE), line);
        inst.mark(Mark::Entry);
        if after_caller {
            inst.mark(Mark::Caller);
        }
        inst
    }
}
