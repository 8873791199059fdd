//! The whole meaning of one instruction on one target.
//!
//! Its reads and writes are the operands of [`Inst`], to which `operands` and `modes` add all that the text hides. Its
//! lanes, hidden state, bytes and control are [`Class`]es. Its events, waits and formula have methods of their own.

use crate::spec::code::{Code, Site};
use crate::spec::rules::Plan;
use crate::spec::{
    Class, Computation, CounterId, Counts, Event, EventId, Formula, IdSet, LdsAccess, OrderingId, Rules, SequenceId,
    Test,
};
use crate::{Function, Inst, Mark, Operand, Reg, Role, Trait};

/// What an instruction means. It is only a view, and costs nothing until it is asked.
#[derive(Clone, Copy)]
pub struct Meaning<'a> {
    /// The instruction.
    pub inst: &'a Inst,
    /// The rules of its target.
    pub rules: &'a Rules,
    place: Option<(&'a Function, usize)>,
    plan: &'a Plan,
}

/// Something that has a value for each instruction: a class, an expression of a rule, or one from outside the spec.
pub trait Question {
    /// Its value.
    fn answer(self, meaning: &Meaning) -> i64;
}

impl Question for Class {
    #[inline]
    fn answer(self, meaning: &Meaning) -> i64 {
        meaning.class(self).eval(meaning.site())
    }
}

impl Question for Test {
    #[inline]
    fn answer(self, meaning: &Meaning) -> i64 {
        meaning.plan.tests[self].eval(meaning.site())
    }
}

impl Question for &Formula {
    fn answer(self, meaning: &Meaning) -> i64 {
        self.0.eval(meaning.site())
    }
}

impl Rules {
    /// What an instruction means on this target.
    #[inline]
    pub fn meaning<'a>(&'a self, inst: &'a Inst) -> Meaning<'a> {
        Meaning { inst, rules: self, place: None, plan: self.plan(inst.opcode) }
    }

    /// The same for an instruction in its place, on which a few rules depend.
    #[inline]
    pub fn meaning_at<'a>(&'a self, function: &'a Function, index: usize) -> Meaning<'a> {
        Meaning { place: Some((function, index)), ..self.meaning(&function.insts[index]) }
    }

    /// The formula for whether the branch at the end of a block is taken, if it has one and two ways to go.
    pub fn branch_condition<'a>(&'a self, function: &'a Function, block: usize) -> Option<&'a Computation> {
        let block = &function.blocks[block];
        let last = function.insts[block.insts.clone()].last().filter(|inst| inst.is(Trait::Branch))?;
        let is_decided =
            block.successors.len() == 2 && block.taken.is_some() && !last.operands.iter().any(|it| it.undef);
        self.meaning(last).computations()[0].filter(|_| is_decided)
    }

    /// The value of something that depends on the target alone.
    pub fn constant(&self, question: impl Question) -> i64 {
        self.meaning(&Inst::entry(false)).value(question)
    }
}

impl<'a> Meaning<'a> {
    #[inline]
    fn site(&self) -> Site<'a> {
        Site { inst: self.inst, place: self.place }
    }

    #[inline]
    fn class(&self, class: Class) -> &'a Code {
        let fold = || self.rules.classes[class as usize].for_opcode(self.inst.opcode, &mut Vec::new());
        self.plan.classes[class as usize].get_or_init(fold)
    }

    /// Why it has no meaning, if it has none. What the other methods say is then a guess, on which no proof may rest.
    pub fn lack(&self) -> Option<&'a str> {
        let excepted = self.rules.unmodelled.iter().find(|it| self.is(it.is)).map(|it| it.reason.as_str());
        let is_listed = self.is(Class::HasMeaning) && !self.inst.marked(Mark::Opaque);
        excepted.or((!is_listed).then_some("the spec gives this instruction no meaning"))
    }

    /// The value of a class or an expression.
    #[inline]
    pub fn value(&self, question: impl Question) -> i64 {
        question.answer(self)
    }

    /// Whether a class or an expression holds.
    #[inline]
    pub fn is(&self, question: impl Question) -> bool {
        self.value(question) != 0
    }

    /// The value that a class has for every instruction with this opcode, if the opcode decides it.
    pub fn fixed(&self, class: Class) -> Option<i64> {
        self.class(class).constant()
    }

    /// The counts that it waits for before it does anything else.
    #[inline]
    pub fn waits(&self) -> Counts {
        let count = |&id: &CounterId| {
            let counter = &self.rules.counters[id];
            let count = self.value(counter.count);
            (count < counter.capacity.into()).then_some((id, count as u8))
        };
        let implied = self.plan.interlocks.iter().filter_map(|event| self.implied_count(&self.rules.events[event]));
        self.plan.counters.iter().filter_map(count).chain(implied).collect()
    }

    /// The count that it waits for because it overwrites a source of an event earlier in its block.
    fn implied_count(&self, event: &Event) -> Option<(CounterId, u8)> {
        let (sources, capacity) = (event.sources.as_ref()?, self.rules.counters[event.counter].capacity);
        let writes = || self.inst.operands.iter().filter(|it| it.written && !it.indexed).filter_map(Operand::reg);
        writes().next().filter(|_| self.is(event.interlocked))?;
        let earlier =
            self.site().earlier().take(256).map(|site| Meaning { place: site.place, ..self.rules.meaning(site.inst) });
        let is_overwritten = |it: Meaning| sources.regs(it.inst).any(|source| writes().any(|reg| reg.overlaps(source)));
        let count = earlier.filter(|it| it.is(event.is)).take(capacity.into()).position(is_overwritten)?;
        Some((event.counter, count as u8))
    }

    /// The events that it raises.
    #[inline]
    pub fn raises(&self) -> IdSet<EventId> {
        self.plan.raises.iter().filter(|&id| self.is(self.rules.events[id].is)).collect()
    }

    /// The events that it waits for without a count.
    #[inline]
    pub fn ends(&self) -> IdSet<EventId> {
        self.plan.ends.iter().filter(|&id| self.is(self.rules.events[id].ends)).collect()
    }

    /// The sequences that its opcode may start, or break by itself.
    pub fn may_start(&self) -> &'a [SequenceId] {
        &self.plan.starts
    }

    /// The sequences whose consumer it is, if its registers fit.
    pub fn consumes(self) -> impl Iterator<Item = SequenceId> + 'a {
        let consumer = move |id: SequenceId| &self.rules.sequences[id].consumer;
        self.plan.consumes.iter().copied().filter(move |&id| self.is(consumer(id).is) || self.is(consumer(id).or_is))
    }

    /// The ordering obligations that wait for one of its events.
    pub fn owes(self, event: EventId) -> impl Iterator<Item = OrderingId> + 'a {
        let is_owed = move |&id: &OrderingId| {
            self.rules.orderings[id].events.contains(event) && self.is(self.rules.orderings[id].pending)
        };
        self.plan.owes.iter().copied().filter(is_owed)
    }

    /// The ordering obligations that fall due at it.
    pub fn collects(self) -> impl Iterator<Item = OrderingId> + 'a {
        self.plan.collects.iter().copied().filter(move |&id| self.is(self.rules.orderings[id].before))
    }

    /// How it touches LDS, if it does.
    pub fn lds_access(&self) -> Option<&'a LdsAccess> {
        let mut accesses = self.plan.lds.iter().map(|&at| &self.rules.lds[at]);
        accesses.find(|access| self.is(access.is)).filter(|access| access.touches)
    }

    /// What each of its halves computes, where a formula says so. A branch computes whether it is taken.
    pub fn computations(&self) -> [Option<&'a Computation>; 2] {
        let (rules, inst) = (self.rules, self.inst);
        let of = |opcode| rules.plan(opcode).computation.get_or_init(|| rules.definition(opcode.stem)).as_ref();
        let halves = [of(inst.opcode), inst.dual.and_then(of)];
        let applies = || !inst.operands.iter().any(|it| it.indexed) && self.is(Class::PlainOperands);
        if halves.iter().any(Option::is_some) && applies() { halves } else { [None, None] }
    }

    /// For DPP: what it computes once its first source has come from another lane, and the number of its control.
    pub fn shuffle(&self) -> Option<(&'a Computation, u64)> {
        let (rules, inst) = (self.rules, self.inst);
        let is_plain = || inst.writes().count() == 1 && !inst.operands.iter().any(|it| it.indexed);
        (inst.is(Trait::Dpp) && is_plain() && self.is(Class::PlainDpp)).then_some(())?;
        let formula =
            rules.plan(inst.opcode).computation.get_or_init(|| rules.definition(inst.opcode.stem)).as_ref()?;
        let is_vector = inst.writes().all(|it| Reg::VGPRS.contains(it) && it.bits() == 32);
        Some((formula, super::dpp::control(inst)?)).filter(|_| is_vector)
    }

    /// The physical registers that it may change. Other code may change all.
    pub fn changes(&self) -> impl Iterator<Item = Reg> + use<'a> {
        let inst = self.inst;
        let listed = inst.listed.iter().filter(|it| it.written && inst.is(Trait::Pseudo)).filter_map(Operand::reg);
        let own = inst.writes().chain(listed).filter(|_| !inst.is(Trait::Meta));
        own.chain(self.is(Class::RunsOtherCode).then_some(Reg::ALL))
    }

    /// Its results. The physical registers that MIR merely lists are notes on liveness, except on an `S_NOP`.
    pub fn results(&self) -> impl Iterator<Item = &'a Operand> + use<'a> {
        let inst = self.inst;
        let listed =
            inst.listed.iter().filter(|it| matches!(it.value, crate::Value::Virtual(_)) || inst.plays(Role::Nop));
        inst.operands.iter().chain(listed).filter(|it| it.written)
    }

    /// Whether EXEC decides in which lanes its formula runs.
    pub fn is_masked(&self) -> bool {
        self.inst.reads().any(|it| it.overlaps(Reg::EXEC)) && !self.inst.is(Trait::Salu)
    }
}
