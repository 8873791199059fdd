//! Follows the pending operations through one stretch of code.
//!
//! An instruction first waits, then uses its registers and memory, then raises its events. This file only records who
//! drew which ticket, what was waited for, and which instruction conflicts with which operation. Whether an operation
//! is complete by then is for z3 to say.

use super::certificate::{Fate, Goal, Hold, Invariant, Pending, Position};
use super::obligation::{Certification, Claim, Completion, Moment, Obligation, Ticket};
use index_vec::IndexVec;
use itertools::Itertools;
use smallvec::SmallVec;
use waitless_ir::spec::{Builtin, CounterId, Event, EventId, IdSet, OrderingId, QueueId, RuleId};
use waitless_ir::{Class, Entry, Inst, Mark, Meaning, Operand, Reg, Remark, Trait};

/// What has happened to one counter in the stretch.
#[derive(Default)]
struct History {
    /// The queues that have been seen, and the last ticket of each.
    queues: SmallVec<[QueueId; 2]>,
    issued: SmallVec<[i32; 2]>,
    moments: Vec<Moment>,
    /// The lines of the waits among the moments.
    waits: Vec<Remark>,
}

/// An event of an operation.
#[derive(Clone, Copy)]
struct Raised {
    event: EventId,
    /// None if it has never had an order.
    ticket: Option<Ticket>,
    /// Whether that ticket is an older operation's, directly behind which it stands.
    is_borrowed: bool,
    /// The first moment at which it may be pending.
    since: u16,
    /// The last moment before its queue was upset.
    upset_after: Option<u16>,
}

#[derive(Clone, Copy)]
struct Operation {
    hold: Hold,
    own: Raised,
    leader: Option<Raised>,
    /// None if it stems from an invariant or from other code.
    line: Option<u32>,
}

/// That an operation is complete.
struct Demand {
    /// The counters that it speaks of.
    counters: IdSet<CounterId>,
    claim: Claim,
    note: Option<Remark>,
}

pub(super) struct Operations<'g> {
    goal: &'g Goal<'g>,
    /// The rules against a read, an overwrite and a disputed overwrite of a result, and an overwrite of a source.
    register_rules: [Option<RuleId>; 4],
    /// Whether each ordering obligation is checked, and falls due at some instruction of the function.
    orderings: IndexVec<OrderingId, bool>,
    /// The accesses to LDS that have yet to issue in this stretch, the next one last.
    accesses: Vec<(usize, Fate)>,
    histories: IndexVec<CounterId, History>,
    disordered: IdSet<CounterId>,
    pending: Vec<Operation>,
    claims: Vec<Demand>,
}

/// Whether whatever conflicts with `inner` conflicts with `outer`.
fn includes(outer: Hold, inner: Hold) -> bool {
    match (outer, inner) {
        (Hold::Result(outer), Hold::Result(inner)) => outer.contains(inner),
        _ => outer == inner,
    }
}

impl<'g> Operations<'g> {
    pub fn new(goal: &'g Goal<'g>) -> Self {
        let (rules, function) = (goal.rules, goal.function);
        let builtins = [Builtin::Read, Builtin::Overwrite, Builtin::OverwriteDisputed, Builtin::Source];
        let register_rules = builtins.map(|it| rules.builtin(it).filter(|&rule| goal.forbids(rule)));
        let mut orderings = index_vec::index_vec![false; rules.orderings.len()];
        for id in (0..function.insts.len()).flat_map(|index| rules.meaning_at(function, index).collects()) {
            orderings[id] = goal.forbids(rules.orderings[id].rule);
        }
        let histories = rules.counters.iter().map(|_| History::default()).collect();
        let (accesses, disordered, pending, claims) = Default::default();
        Operations { goal, register_rules, orderings, accesses, histories, disordered, pending, claims }
    }

    fn event(&self, event: EventId) -> &'g Event {
        &self.goal.rules.events[event]
    }

    fn checks_registers(&self) -> bool {
        self.register_rules.iter().any(Option::is_some)
    }

    /// The place of an event's queue in its counter's history, and that queue's last ticket.
    fn last_ticket(&mut self, event: EventId) -> Option<(usize, &mut i32)> {
        let event = self.event(event);
        let (history, queue) = (&mut self.histories[event.counter], event.queue?);
        let at = history.queues.iter().position(|&it| it == queue).unwrap_or_else(|| {
            history.queues.push(queue);
            history.issued.push(0);
            history.queues.len() - 1
        });
        Some((at, &mut history.issued[at]))
    }

    fn raised(&mut self, Position { event, younger }: Position, is_borrowed: bool) -> Raised {
        let ticket = younger.and_then(|younger| {
            self.last_ticket(event).map(|(queue, last)| Ticket { queue, number: *last - i32::from(younger) })
        });
        let since = self.histories[self.event(event).counter].moments.len() as u16;
        Raised { event, ticket, is_borrowed, since, upset_after: None }
    }

    /// Starts to follow an operation. It stands for any older one that it describes too.
    fn start(&mut self, pending: Pending, line: Option<u32>, is_borrowed: bool) {
        let mut all = std::mem::take(&mut self.pending);
        all.retain(|older| !self.fits(older, &pending));
        self.pending = all;
        self.follow(pending, line, is_borrowed);
    }

    fn follow(&mut self, Pending { hold, position, leader }: Pending, line: Option<u32>, is_borrowed: bool) {
        let is_checked = match hold {
            Hold::Ordering { id, .. } => self.orderings.get(id) == Some(&true),
            Hold::Lds(_) => true,
            Hold::Result(_) | Hold::Source(_) => self.checks_registers(),
        };
        if is_checked {
            let (own, leader) = (self.raised(position, is_borrowed), leader.map(|it| self.raised(it, is_borrowed)));
            self.pending.push(Operation { hold, own, leader, line });
        }
    }

    /// Starts what other code may have left pending: a caller, or else a callee.
    fn start_foreign(&mut self, is_caller: bool) {
        let rules = self.goal.rules;
        let is_left = |event: &Event| event.is_access && (is_caller || event.outlives_calls);
        for (id, event) in rules.events.iter_enumerated().filter(|(_, event)| is_left(event)) {
            let keeps_order = event.queue.is_some() && !rules.may_disorder(event.counter);
            let position = Position { event: id, younger: keeps_order.then_some(0) };
            let results = event.results.iter().flat_map(|it| it.files()).map(|&file| Hold::Result(file));
            let sources = event.sources.iter().flat_map(|it| it.files()).map(|&file| Hold::Source(file));
            let orderings =
                rules.orderings.iter_enumerated().filter(|(_, it)| it.from_caller && it.events.contains(id));
            let registers = results.chain(sources).filter(|_| !event.outlives_calls);
            for hold in registers.chain(orderings.map(|(id, _)| Hold::Ordering { id, key: 0 })) {
                self.start(Pending { hold, position, leader: None }, None, true);
            }
        }
    }

    /// Takes up the state at the start of the function.
    pub fn enter(&mut self) {
        if self.goal.function.entry == Entry::Callable {
            self.start_foreign(true);
        }
    }

    /// Takes up the state that an invariant describes.
    pub fn assume(&mut self, invariant: &Invariant) {
        self.disordered = invariant.disordered;
        self.accesses = invariant.accesses.iter().rev().copied().collect();
        invariant.pending.iter().for_each(|&pending| self.follow(pending, None, false));
    }

    /// Whether an operation is, as it stands now, one of those that `pending` describes.
    fn fits(&self, operation: &Operation, pending: &Pending) -> bool {
        let younger = |raised: Raised| {
            let ticket = raised.ticket.filter(|_| raised.upset_after.is_none())?;
            Some(self.histories[self.event(raised.event).counter].issued[ticket.queue] - ticket.number)
        };
        let is_at = |raised: Raised, position: Position| {
            raised.event == position.event && younger(raised) >= position.younger.map(i32::from)
        };
        includes(pending.hold, operation.hold)
            && is_at(operation.own, pending.position)
            && pending.leader.is_none_or(|position| operation.leader.is_some_and(|it| is_at(it, position)))
    }

    /// The number of a counter's present moment.
    fn now(&mut self, counter: CounterId) -> u16 {
        let history = &mut self.histories[counter];
        if history.moments.last().is_none_or(|last| last.issued != history.issued) {
            let at_most = self.goal.rules.counters[counter].capacity;
            history.moments.push(Moment { issued: history.issued.clone(), at_most });
        }
        history.moments.len() as u16 - 1
    }

    /// Asks that an operation be complete by now.
    fn claim(&mut self, operation: Operation, line: u32, why: std::fmt::Arguments) {
        let (mut counters, mut claim) = (IdSet::default(), Claim::new());
        for raised in [operation.own].into_iter().chain(operation.leader) {
            let (counter, from) = (self.event(raised.event).counter, raised.since);
            counters = counters.with(counter);
            if let Some(ticket) = raised.ticket {
                let moment = raised.upset_after.unwrap_or_else(|| self.now(counter));
                claim.push(match raised.is_borrowed {
                    true => Completion::Outnumbered { counter, from, until: moment + 1, behind: Some(ticket) },
                    false => Completion::Done { counter, moment, ticket },
                });
            }
            if raised.ticket.is_none() || raised.upset_after.is_some() {
                let until = self.histories[counter].moments.len() as u16;
                claim.push(Completion::Outnumbered { counter, from, until, behind: None });
            }
        }
        let note = self.goal.explains.then(|| {
            let origin = operation.line.map_or("before this stretch".into(), |line| format!("on line {line}"));
            let event = &self.event(operation.own.event).name;
            Remark { line, reason: format!("the event `{event}` {origin} must be over {why}") }
        });
        self.claims.push(Demand { counters, claim, note });
    }

    /// Why an operation must be complete at an instruction, if it must.
    fn conflict(&self, operation: &Operation, index: usize, meaning: Meaning) -> Option<&'g str> {
        let (rules, event) = (self.goal.rules, self.event(operation.own.event));
        let (held, is_result) = match operation.hold {
            Hold::Result(held) => (held, true),
            Hold::Source(held) => (held, false),
            Hold::Ordering { id, key } => {
                let ordering = &rules.orderings[id];
                let is_due = meaning.is(ordering.before) && ordering.same.is_none_or(|it| meaning.value(it) == key);
                return is_due.then(|| rules.rules[ordering.rule].name.as_str());
            }
            Hold::Lds(fate) => {
                return matches!(fate, Fate::Complete(due) if due <= index).then_some("the analysis of LDS");
            }
        };
        let [read, overwrite, disputed, source] = self.register_rules;
        let breach = |operand: &Operand| {
            let used = operand.reg().filter(|it| it.overlaps(held.aligned(1)))?;
            let touches = used.overlaps(held) || meaning.is(Class::WholeRegister);
            match (is_result, operand.written) {
                _ if !touches || meaning.inst.is(Trait::Meta) || !meaning.is(event.against) => None,
                (true, false) => read,
                (true, true) if meaning.is(event.overwrite_free) => None,
                (true, true) if meaning.is(event.overwrite_disputed) => disputed,
                (true, true) => overwrite,
                (false, true) => source,
                (false, false) => None,
            }
        };
        meaning.inst.operands.iter().find_map(breach).map(|rule| rules.rules[rule].name.as_str())
    }

    /// Whether an instruction frees an operation's hold, if it does not conflict with it.
    fn releases(&self, operation: &Operation, meaning: Meaning) -> bool {
        match operation.hold {
            Hold::Result(_) | Hold::Lds(_) => false,
            Hold::Source(held) => {
                meaning.is(self.event(operation.own.event).interlocked)
                    && meaning.inst.writes().any(|it| it.overlaps(held))
            }
            Hold::Ordering { id, .. } => meaning.is(self.goal.rules.orderings[id].until),
        }
    }

    fn wait(&mut self, meaning: Meaning) {
        for (counter, at_most) in meaning.waits() {
            let history = &mut self.histories[counter];
            if self.goal.explains {
                let name = &self.goal.rules.counters[counter].name;
                let reason = format!("{name} is at most {at_most} at its moment {}", history.moments.len());
                history.waits.push(Remark { line: meaning.inst.line, reason });
            }
            history.moments.push(Moment { issued: history.issued.clone(), at_most });
            self.disordered = self.disordered.without((at_most == 0).then_some(counter).into_iter().collect());
        }
    }

    fn upset(&mut self, counter: CounterId) {
        let (now, rules) = (self.now(counter), self.goal.rules);
        self.disordered = self.disordered.with(counter);
        let all = self.pending.iter_mut().flat_map(|it| [&mut it.own].into_iter().chain(&mut it.leader));
        all.filter(|it| rules.events[it.event].counter == counter).for_each(|it| _ = it.upset_after.get_or_insert(now));
    }

    /// Gives out the tickets of an instruction's events, and starts to follow what they hold.
    fn issue(&mut self, events: IdSet<EventId>, fate: Option<Fate>, meaning: Meaning) {
        for id in events.iter() {
            if meaning.is(self.event(id).disorders) {
                self.upset(self.event(id).counter);
            }
        }
        // An instruction that may be skipped must not count as a younger operation, so it draws no ticket.
        let may_skip = meaning.inst.marked(Mark::MaySkip);
        let has_order = |this: &Self, id: EventId| {
            this.event(id).queue.is_some() && !this.disordered.contains(this.event(id).counter)
        };
        for id in events.iter().filter(|_| !may_skip) {
            self.last_ticket(id).into_iter().for_each(|(_, last)| *last += 1);
        }
        let accesses = events.iter().filter(|&id| self.event(id).is_access);
        let (access, in_lds) = (accesses.clone().next(), accesses.last());
        for id in events.iter() {
            let (event, rules) = (self.event(id), self.goal.rules);
            let position = |id: EventId| Position { event: id, younger: has_order(self, id).then_some(0) };
            let (position, leader) = (position(id), access.filter(|_| event.follows).map(position));
            let results = event.results.iter().flat_map(|it| it.regs(meaning.inst)).map(Hold::Result);
            let sources = event.sources.iter().flat_map(|it| it.regs(meaning.inst)).map(Hold::Source);
            let key = |id: OrderingId| rules.orderings[id].same.map_or(0, |it| meaning.value(it));
            let orderings = meaning.owes(id).map(|id| Hold::Ordering { id, key: key(id) });
            (results.chain(sources).chain(orderings).chain(fate.filter(|_| in_lds == Some(id)).map(Hold::Lds)))
                .for_each(|hold| self.start(Pending { hold, position, leader }, Some(meaning.inst.line), may_skip));
        }
    }

    /// A register that an access loads, and that none of its events holds. No spec that allows that can be right.
    fn unheld_result(&self, inst: &Inst, events: IdSet<EventId>) -> Option<Reg> {
        let is_held = |result: &Operand| {
            events.iter().any(|id| self.event(id).results.as_ref().is_some_and(|it| it.picks(result).is_some()))
        };
        let mut results = inst.operands.iter().filter(|it| it.written && it.field != waitless_ir::Field::Implicit);
        inst.opcode.loads_registers().then(|| results.find(|it| it.reg().is_some() && !is_held(it))?.reg()).flatten()
    }

    pub fn step(&mut self, index: usize, obligations: &mut Certification) {
        let meaning = self.goal.rules.meaning_at(self.goal.function, index);
        let (ends, line, calls) = (meaning.ends(), meaning.inst.line, meaning.inst.is(Trait::Call));
        self.wait(meaning);
        let mut pending = std::mem::take(&mut self.pending);
        pending.retain(|operation| {
            let events = || [operation.own].into_iter().chain(operation.leader).map(|it| it.event);
            if events().any(|id| ends.contains(id)) {
                return false;
            }
            if let Some(cause) = self.conflict(operation, index, meaning) {
                self.claim(*operation, line, format_args!("here, by {cause}"));
                return false;
            }
            !self.releases(operation, meaning) && (!calls || events().all(|id| self.event(id).outlives_calls))
        });
        self.pending = pending;
        let events = meaning.raises();
        if let Some(result) = self.unheld_result(meaning.inst, events) {
            obligations.refuse(line, &format!("no event of the spec holds {result}, which this loads"));
        }
        if calls {
            self.disordered = IdSet::default();
            self.start_foreign(false);
        }
        let fate = self.accesses.pop_if(|(at, _)| *at == index).map(|(_, fate)| fate);
        self.issue(events, fate, meaning);
    }

    /// Asks that an invariant hold now: each operation is one that it describes, or else is complete.
    pub fn arrive(&mut self, invariant: &Invariant, line: u32, obligations: &mut Certification) {
        if !self.disordered.without(invariant.disordered).is_empty() {
            obligations.refuse(line, "the next invariant takes an upset counter to be in order");
        }
        let is_described = |operation: &&Operation| match operation.hold {
            hold @ Hold::Lds(Fate::Pending(position)) => {
                self.fits(operation, &Pending { hold, position, leader: None })
            }
            Hold::Lds(Fate::Complete(_)) => false,
            _ => invariant.pending.iter().any(|it| self.fits(operation, it)),
        };
        for operation in self.pending.iter().filter(|it| !is_described(it)).copied().collect_vec() {
            self.claim(operation, line, format_args!("behind this, as the next invariant lacks it"));
        }
    }

    /// Ends the stretch, with one obligation for each set of counters that some claim speaks of.
    pub fn conclude(&mut self, line: u32, obligations: &mut Certification) {
        self.claims.sort_by_key(|it| it.counters);
        for group in self.claims.chunk_by(|this, that| this.counters == that.counters) {
            let set = group[0].counters;
            let histories = || set.iter().map(|counter| &self.histories[counter]);
            let renumbered = |mut completion: Completion| {
                let (Completion::Done { counter, .. } | Completion::Outnumbered { counter, .. }) = &mut completion;
                *counter = CounterId::new(set.iter().take_while(|&lower| lower < *counter).count());
                completion
            };
            let claims = group.iter().map(|it| it.claim.iter().copied().map(renumbered).collect::<Claim>());
            let counters = histories().map(|it| it.moments.clone()).collect();
            let notes = || {
                let claimed = group.iter().filter_map(|it| it.note.as_ref());
                histories().flat_map(|it| &it.waits).chain(claimed).cloned().sorted_by_key(|it| it.line).collect()
            };
            let claims = claims.sorted().dedup().collect();
            obligations.add_with_notes(Obligation::Complete { counters, claims }, line, notes);
        }
        if !self.accesses.is_empty() {
            obligations.refuse(line, "the invariant speaks of an access that is not in its place");
        }
        self.claims.clear();
        self.pending.clear();
        self.histories.raw.fill_with(History::default);
    }
}
