//! The operations in flight, and the counters that count them.

use waitless_ir::spec::{Builtin, CounterId, Event, EventId, OrderingId, RuleId, Selector};
use waitless_ir::{Class, Function, Reg, Rules, Trait};

/// A rule that a run broke, and the instruction at which it did.
pub type Fault = (RuleId, usize);

/// One event of one executed instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Operation {
    /// When it was issued; 0 if before the function.
    pub time: u32,
    /// Its instruction; none if other code issued it.
    pub index: Option<usize>,
    /// The event.
    pub event: EventId,
    /// Whether it upsets the order of its counter.
    pub upsets: bool,
    /// Whether it is out of its queue's order.
    pub(super) is_loose: bool,
    /// Whether it is still counted, but holds nothing, as the access that it follows has completed.
    pub(super) is_released: bool,
    /// The ordering obligations that have been lifted from it.
    pub(super) lifted: Vec<OrderingId>,
    /// The sources that an interlocked instruction has overwritten.
    pub(super) freed: Vec<Reg>,
}

impl Operation {
    fn new(time: u32, index: Option<usize>, event: EventId, upsets: bool, is_loose: bool) -> Operation {
        Operation { time, index, event, upsets, is_loose, is_released: false, lifted: Vec::new(), freed: Vec::new() }
    }
}

/// Picks one of the operations that can complete next.
type Choose<'c> = &'c mut dyn FnMut(&[Operation]) -> usize;

/// The state of a run.
#[derive(Clone)]
pub struct Flight<'a> {
    function: &'a Function,
    rules: &'a Rules,
    /// Oldest first.
    operations: Vec<Operation>,
}

impl<'a> Flight<'a> {
    /// A run with nothing in flight, or with one access of each kind that a caller has left.
    pub fn new(function: &'a Function, rules: &'a Rules, after_caller: bool) -> Self {
        let mut flight = Flight { function, rules, operations: Vec::new() };
        flight.add_foreign(0, |_| after_caller);
        flight
    }

    fn add_foreign(&mut self, time: u32, is_left: impl Fn(&Event) -> bool) {
        for (event, facts) in self.rules.events.iter_enumerated().filter(|(_, it)| it.is_access && is_left(it)) {
            let is_loose = self.rules.may_disorder(facts.counter);
            self.operations.push(Operation::new(time, None, event, false, is_loose));
        }
    }

    fn event(&self, operation: &Operation) -> &'a Event {
        &self.rules.events[operation.event]
    }

    /// The operations that have not completed.
    pub fn pending(&self) -> impl Iterator<Item = &Operation> {
        self.operations.iter().filter(|it| !it.is_released)
    }

    /// All that tells this run's future from another's.
    pub(super) fn state(&self) -> Vec<Operation> {
        let has_follower =
            |it: &Operation| self.operations.iter().any(|other| other.time == it.time && self.event(other).follows);
        let timeless = |it: &Operation| Operation { time: if has_follower(it) { it.time } else { 0 }, ..it.clone() };
        self.operations.iter().map(timeless).collect()
    }

    fn complete(&mut self, at: usize) {
        let done = self.operations.remove(at);
        let meaning = done.index.map(|index| self.rules.meaning_at(self.function, index));
        let first = self.rules.events.position(|it| it.is_access && meaning.is_some_and(|meaning| meaning.is(it.is)));
        for other in self.operations.iter_mut().filter(|other| other.time == done.time && first == Some(done.event)) {
            other.is_released |= self.rules.events[other.event].follows;
        }
    }

    /// Lets operations complete until a counter is down to `count`.
    fn drain(&mut self, counter: CounterId, count: u8, choose: Choose) {
        loop {
            let counted: Vec<usize> =
                (0..self.operations.len()).filter(|&at| self.event(&self.operations[at]).counter == counter).collect();
            if counted.len() <= usize::from(count) {
                return;
            }
            // Operations that the caller left, and those of one instruction, stand in no order among themselves.
            let holds_back = |older: &Operation, it: &Operation| {
                let queue = self.event(it).queue;
                queue.is_some() && self.event(older).queue == queue && !older.is_loose && older.time < it.time
            };
            let is_ready =
                |at: &usize| !self.operations[..*at].iter().any(|older| holds_back(older, &self.operations[*at]));
            let ready: Vec<usize> = counted.into_iter().filter(is_ready).collect();
            let offered: Vec<Operation> = ready.iter().map(|&at| self.operations[at].clone()).collect();
            self.complete(ready[if count == 0 { 0 } else { choose(&offered) }]);
        }
    }

    fn complete_all(&mut self, is_over: impl Fn(&Event) -> bool) {
        while let Some(at) = self.operations.iter().position(|it| is_over(self.event(it))) {
            self.complete(at);
        }
    }

    /// Does the waiting of an instruction.
    pub fn wait(&mut self, index: usize, choose: Choose) {
        let meaning = self.rules.meaning_at(self.function, index);
        self.complete_all(|event| meaning.is(event.ends));
        for (counter, count) in meaning.waits() {
            self.drain(counter, count, choose);
        }
    }

    /// Issues an instruction that has done its waiting.
    pub fn issue(&mut self, index: usize, time: u32, choose: Choose) {
        let (meaning, rules) = (self.rules.meaning_at(self.function, index), self.rules);
        for (at, _) in rules.orderings.iter_enumerated().filter(|(_, ordering)| meaning.is(ordering.until)) {
            self.operations.iter_mut().filter(|it| !it.lifted.contains(&at)).for_each(|it| it.lifted.push(at));
        }
        for operation in &mut self.operations {
            let event = &rules.events[operation.event];
            let Some((sources, producer)) = event.sources.as_ref().zip(operation.index) else { continue };
            let is_overwritten =
                |source: Reg| meaning.is(event.interlocked) && meaning.inst.writes().any(|reg| reg.overlaps(source));
            let sources = sources.regs(&self.function.insts[producer]);
            let freed: Vec<Reg> = sources.filter(|it| !operation.freed.contains(it) && is_overwritten(*it)).collect();
            operation.freed.extend(freed);
        }
        if meaning.inst.is(Trait::Call) {
            self.complete_all(|event| !event.outlives_calls);
            self.add_foreign(time, |event| event.outlives_calls);
        }
        for (id, event) in rules.events.iter_enumerated().filter(|(_, event)| meaning.is(event.is)) {
            let upsets = meaning.is(event.disorders);
            let is_counted = |it: &Operation| rules.events[it.event].counter == event.counter;
            self.operations.iter_mut().filter(|it| is_counted(it)).for_each(|it| it.is_loose |= upsets);
            self.drain(event.counter, rules.counters[event.counter].capacity - 1, choose);
            let is_loose = upsets || self.operations.iter().any(|it| it.upsets && is_counted(it));
            self.operations.push(Operation::new(time, Some(index), id, upsets, is_loose));
        }
    }

    /// The rules that an instruction breaks, given all that is pending.
    pub fn faults(&self, index: usize) -> Vec<Fault> {
        self.pending().flat_map(|operation| self.broken_by(operation, index)).map(|rule| (rule, index)).collect()
    }

    /// The rules that an instruction breaks because one operation is pending.
    pub fn broken_by(&self, operation: &Operation, index: usize) -> Vec<RuleId> {
        let (rules, event, meaning) = (self.rules, self.event(operation), self.rules.meaning_at(self.function, index));
        let producer = operation.index.map(|index| rules.meaning_at(self.function, index));
        let held = |selector: &Option<Selector>| -> Vec<Reg> {
            let regs = match (selector, producer) {
                (Some(selector), Some(producer)) => {
                    selector.regs(producer.inst).filter(|it| !operation.freed.contains(it)).collect()
                }
                (Some(selector), None) if !event.outlives_calls => selector.files().to_vec(),
                _ => Vec::new(),
            };
            let is_coarse = meaning.is(Class::WholeRegister);
            regs.into_iter().map(|reg| if is_coarse { reg.aligned(1) } else { reg }).collect()
        };
        let mut broken = Vec::new();
        if !meaning.inst.is(Trait::Meta) && meaning.is(event.against) {
            let (results, sources) = (held(&event.results), held(&event.sources));
            let is_among = |regs: &[Reg], reg: Reg| regs.iter().any(|it| it.overlaps(reg));
            let overwrites =
                meaning.inst.writes().any(|reg| is_among(&results, reg)) && !meaning.is(event.overwrite_free);
            let is_disputed = meaning.is(event.overwrite_disputed);
            let cases = [
                (Builtin::Read, meaning.inst.reads().any(|reg| is_among(&results, reg))),
                (Builtin::Overwrite, overwrites && !is_disputed),
                (Builtin::OverwriteDisputed, overwrites && is_disputed),
                (Builtin::Source, meaning.inst.writes().any(|reg| is_among(&sources, reg))),
            ];
            broken.extend(cases.into_iter().filter_map(|(rule, is_broken)| rules.builtin(rule).filter(|_| is_broken)));
        }
        for at in meaning.collects().filter(|at| !operation.lifted.contains(at)) {
            let ordering = &rules.orderings[at];
            let is_owed = ordering.events.contains(operation.event)
                && producer.map_or(ordering.from_caller, |it| it.is(ordering.pending));
            let is_same = |same| producer.map_or(0, |it| it.value(same)) == meaning.value(same);
            broken.extend((is_owed && ordering.same.is_none_or(is_same)).then_some(ordering.rule));
        }
        broken
    }
}
