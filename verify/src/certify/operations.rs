//! Follows the pending operations through one stretch of code.
//!
//! An instruction first waits, then uses its registers and memory, then raises its events. This file only records who
//! drew which ticket, what was waited for, and which instruction conflicts with which operation. Whether an operation
//! is complete by then is for z3 to say.

use super::Goal;
use super::certificate::{Hold, Invariant, Pending, Place};
use super::obligation::{Claim, Completion, Moment, Note, Obligation, Obligations};
use itertools::Itertools;
use smallvec::SmallVec;
use waitless_ir::spec::{Builtin, Event, Plan};
use waitless_ir::{Entry, Inst, Mark, Operand, Reg, Site, Trait};

/// What has happened to one counter in the stretch.
#[derive(Default)]
struct History {
    /// The queues that have been seen, and the last ticket of each.
    queues: SmallVec<[u8; 2]>,
    issued: SmallVec<[i32; 2]>,
    moments: Vec<Moment>,
    /// The lines of the waits among the moments.
    waits: Vec<Note>,
}

/// An event of an operation.
#[derive(Clone, Copy)]
struct Raised {
    event: u8,
    /// Its queue, by its place in the history, and its ticket; none if it has never had an order.
    ticket: Option<(u8, i32)>,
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

pub(super) struct Operations<'g> {
    goal: &'g Goal<'g>,
    /// The rules against a read, an overwrite and a disputed overwrite of a result, and an overwrite of a source.
    register_rules: [Option<u16>; 4],
    /// Whether each duty is checked, and some instruction of the function calls it in.
    duties: Vec<bool>,
    histories: Vec<History>,
    disordered: u64,
    pending: Vec<Operation>,
    /// Each with the counters that it speaks of, one bit each.
    claims: Vec<(u64, Claim, Option<Note>)>,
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
        let mut duties = vec![false; rules.duties.len()];
        for (index, inst) in function.insts.iter().enumerate() {
            for at in rules.plan(inst.opcode).collects.iter().map(|&at| usize::from(at)) {
                let duty = &rules.duties[at];
                duties[at] =
                    duties[at] || goal.forbids(duty.rule) && rules.holds(duty.before, Site::new(function, index));
            }
        }
        let histories = rules.counters.iter().map(|_| History::default()).collect();
        Operations { goal, register_rules, duties, histories, disordered: 0, pending: Vec::new(), claims: Vec::new() }
    }

    fn event(&self, event: u8) -> &'g Event {
        &self.goal.rules.events[usize::from(event)]
    }

    fn checks_registers(&self) -> bool {
        self.register_rules.iter().any(Option::is_some)
    }

    /// The place of an event's queue in its counter's history, and that queue's last ticket.
    fn last_ticket(&mut self, event: u8) -> Option<(u8, &mut i32)> {
        let event = self.event(event);
        let (history, queue) = (&mut self.histories[usize::from(event.counter)], event.queue?);
        let at = history.queues.iter().position(|&it| it == queue).unwrap_or_else(|| {
            history.queues.push(queue);
            history.issued.push(0);
            history.queues.len() - 1
        });
        Some((at as u8, &mut history.issued[at]))
    }

    fn raised(&mut self, Place { event, younger }: Place, is_borrowed: bool) -> Raised {
        let ticket = younger
            .and_then(|younger| self.last_ticket(event).map(|(queue, last)| (queue, *last - i32::from(younger))));
        let since = self.histories[usize::from(self.event(event).counter)].moments.len() as u16;
        Raised { event, ticket, is_borrowed, since, upset_after: None }
    }

    /// Starts to follow an operation. It stands for any older one that it describes too.
    fn start(&mut self, pending: Pending, line: Option<u32>, is_borrowed: bool) {
        let mut all = std::mem::take(&mut self.pending);
        all.retain(|older| !self.fits(older, &pending));
        self.pending = all;
        self.follow(pending, line, is_borrowed);
    }

    fn follow(&mut self, Pending { hold, place, leader }: Pending, line: Option<u32>, is_borrowed: bool) {
        let is_checked = match hold {
            Hold::Duty { duty, .. } => self.duties.get(usize::from(duty)) == Some(&true),
            Hold::Result(_) | Hold::Source(_) => self.checks_registers(),
        };
        if is_checked {
            let (own, leader) = (self.raised(place, is_borrowed), leader.map(|it| self.raised(it, is_borrowed)));
            self.pending.push(Operation { hold, own, leader, line });
        }
    }

    /// Starts what other code may have left pending: a caller, or else a callee.
    fn start_foreign(&mut self, is_caller: bool) {
        let rules = self.goal.rules;
        for (id, event) in (0..).zip(&rules.events).filter(|(_, it)| it.is_access && (is_caller || it.outlives_calls)) {
            let keeps_order = event.queue.is_some() && !rules.may_disorder(event.counter);
            let place = Place { event: id, younger: keeps_order.then_some(0) };
            let results = event.results.iter().flat_map(|it| it.files()).map(|&file| Hold::Result(file));
            let sources = event.sources.iter().flat_map(|it| it.files()).map(|&file| Hold::Source(file));
            let duties = (0..).zip(&rules.duties).filter(|(_, it)| it.from_caller && it.events >> id & 1 == 1);
            let registers = results.chain(sources).filter(|_| !event.outlives_calls);
            for hold in registers.chain(duties.map(|(duty, _)| Hold::Duty { duty, key: 0 })) {
                self.start(Pending { hold, place, leader: None }, None, true);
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
        invariant.pending.iter().for_each(|&pending| self.follow(pending, None, false));
    }

    /// Whether an operation is, as it stands now, one of those that `pending` describes.
    fn fits(&self, operation: &Operation, pending: &Pending) -> bool {
        let younger = |raised: Raised| {
            let (queue, ticket) = raised.ticket.filter(|_| raised.upset_after.is_none())?;
            Some(self.histories[usize::from(self.event(raised.event).counter)].issued[usize::from(queue)] - ticket)
        };
        let is_at = |raised: Raised, place: Place| {
            raised.event == place.event && younger(raised) >= place.younger.map(i32::from)
        };
        includes(pending.hold, operation.hold)
            && is_at(operation.own, pending.place)
            && pending.leader.is_none_or(|place| operation.leader.is_some_and(|it| is_at(it, place)))
    }

    /// The number of a counter's present moment.
    fn now(&mut self, counter: u8) -> u16 {
        let history = &mut self.histories[usize::from(counter)];
        if history.moments.last().is_none_or(|last| last.issued != history.issued) {
            let at_most = self.goal.rules.counters[usize::from(counter)].capacity;
            history.moments.push(Moment { issued: history.issued.clone(), at_most });
        }
        history.moments.len() as u16 - 1
    }

    /// Asks that an operation be complete by now.
    fn claim(&mut self, operation: Operation, line: u32, why: &str) {
        let (mut counters, mut claim) = (0, Claim::new());
        for raised in [operation.own].into_iter().chain(operation.leader) {
            let counter = self.event(raised.event).counter;
            counters |= 1 << counter;
            if let Some((queue, ticket)) = raised.ticket {
                let moment = raised.upset_after.unwrap_or_else(|| self.now(counter));
                claim.push(match raised.is_borrowed {
                    true => Completion::Outnumbered {
                        counter,
                        from: raised.since,
                        until: moment + 1,
                        behind: raised.ticket,
                    },
                    false => Completion::Done { counter, moment, queue, ticket },
                });
            }
            if raised.ticket.is_none() || raised.upset_after.is_some() {
                let until = self.histories[usize::from(counter)].moments.len() as u16;
                claim.push(Completion::Outnumbered { counter, from: raised.since, until, behind: None });
            }
        }
        let note = self.goal.explains.then(|| {
            let origin = operation.line.map_or("before this stretch".into(), |line| format!("on line {line}"));
            Note {
                line,
                reason: format!("the event `{}` {origin} must be over {why}", self.event(operation.own.event).name),
            }
        });
        self.claims.push((counters, claim, note));
    }

    /// The rule that an instruction breaks if an operation is pending.
    fn conflict(&self, operation: &Operation, site: Site, plan: &Plan) -> Option<u16> {
        let (rules, event) = (self.goal.rules, self.event(operation.own.event));
        let (held, is_result) = match operation.hold {
            Hold::Result(held) => (held, true),
            Hold::Source(held) => (held, false),
            Hold::Duty { duty, key } => {
                let duty = &rules.duties[usize::from(duty)];
                let is_due = plan.holds(duty.before, site) && duty.same.is_none_or(|it| plan.value(it, site) == key);
                return is_due.then_some(duty.rule);
            }
        };
        let [read, overwrite, disputed, source] = self.register_rules;
        let breach = |operand: &Operand| {
            let used = operand.reg().filter(|it| it.overlaps(held.aligned(1)))?;
            let touches = used.overlaps(held) || plan.holds(rules.classes.whole_register, site);
            match (is_result, operand.written) {
                _ if !touches || site.inst.is(Trait::Meta) || !plan.holds(event.against, site) => None,
                (true, false) => read,
                (true, true) if plan.holds(event.overwrite_free, site) => None,
                (true, true) if plan.holds(event.overwrite_disputed, site) => disputed,
                (true, true) => overwrite,
                (false, true) => source,
                (false, false) => None,
            }
        };
        site.inst.operands.iter().find_map(breach)
    }

    /// Whether an instruction frees an operation's hold, if it does not conflict with it.
    fn releases(&self, operation: &Operation, site: Site, plan: &Plan) -> bool {
        match operation.hold {
            Hold::Result(_) => false,
            Hold::Source(held) => {
                plan.holds(self.event(operation.own.event).interlocked, site)
                    && site.inst.writes().any(|it| it.overlaps(held))
            }
            Hold::Duty { duty, .. } => plan.holds(self.goal.rules.duties[usize::from(duty)].until, site),
        }
    }

    fn wait(&mut self, site: Site) {
        for (counter, at_most) in self.goal.rules.counts(site) {
            let history = &mut self.histories[usize::from(counter)];
            if self.goal.explains {
                let name = &self.goal.rules.counters[usize::from(counter)].name;
                let reason = format!("{name} is at most {at_most} at its moment {}", history.moments.len());
                history.waits.push(Note { line: site.inst.line, reason });
            }
            history.moments.push(Moment { issued: history.issued.clone(), at_most });
            self.disordered &= !(u64::from(at_most == 0) << counter);
        }
    }

    fn upset(&mut self, counter: u8) {
        let (now, rules) = (self.now(counter), self.goal.rules);
        self.disordered |= 1 << counter;
        let all = self.pending.iter_mut().flat_map(|it| [&mut it.own].into_iter().chain(&mut it.leader));
        all.filter(|it| rules.events[usize::from(it.event)].counter == counter)
            .for_each(|it| _ = it.upset_after.get_or_insert(now));
    }

    /// Gives out the tickets of an instruction's events, and starts to follow what they hold.
    fn issue(&mut self, events: &[u8], site: Site, plan: &Plan) {
        for &id in events {
            if plan.holds(self.event(id).disorders, site) {
                self.upset(self.event(id).counter);
            }
        }
        // An instruction that may be skipped must not count as a younger operation, so it draws no ticket.
        let may_skip = site.inst.marked(Mark::MaySkip);
        let has_order =
            |this: &Self, id: u8| this.event(id).queue.is_some() && this.disordered >> this.event(id).counter & 1 == 0;
        for &id in events.iter().filter(|_| !may_skip) {
            self.last_ticket(id).into_iter().for_each(|(_, last)| *last += 1);
        }
        let access = events.iter().copied().find(|&id| self.event(id).is_access);
        for &id in events {
            let (event, rules) = (self.event(id), self.goal.rules);
            let place = |id: u8| Place { event: id, younger: has_order(self, id).then_some(0) };
            let (place, leader) = (place(id), access.filter(|_| event.follows).map(place));
            let results = event.results.iter().flat_map(|it| it.regs(site.inst)).map(Hold::Result);
            let sources = event.sources.iter().flat_map(|it| it.regs(site.inst)).map(Hold::Source);
            let duties = plan.owes.iter().filter_map(|&at| {
                let duty = &rules.duties[usize::from(at)];
                let key = || duty.same.map_or(0, |same| plan.value(same, site));
                (duty.events >> id & 1 == 1 && plan.holds(duty.pending, site))
                    .then(|| Hold::Duty { duty: at, key: key() })
            });
            results
                .chain(sources)
                .chain(duties)
                .for_each(|hold| self.start(Pending { hold, place, leader }, Some(site.inst.line), may_skip));
        }
    }

    /// A register that an access loads, and that none of its events holds. No spec that allows that can be right.
    fn unheld_result(&self, inst: &Inst, events: &[u8]) -> Option<Reg> {
        let is_held = |result: &Operand| {
            events.iter().any(|&id| self.event(id).results.as_ref().is_some_and(|it| it.picks(result).is_some()))
        };
        let mut results = inst.operands.iter().filter(|it| it.written && it.field != waitless_ir::Field::Implicit);
        inst.opcode.loads_registers().then(|| results.find(|it| it.reg().is_some() && !is_held(it))?.reg()).flatten()
    }

    pub fn step(&mut self, index: usize, obligations: &mut Obligations) {
        let (site, rules) = (Site::new(self.goal.function, index), self.goal.rules);
        let (plan, line, calls) = (rules.plan(site.inst.opcode), site.inst.line, site.inst.is(Trait::Call));
        self.wait(site);
        let mut pending = std::mem::take(&mut self.pending);
        pending.retain(|operation| {
            let events =
                || [operation.own].into_iter().chain(operation.leader).map(|it| &rules.events[usize::from(it.event)]);
            if plan.ends != 0 && events().any(|it| plan.holds(it.ends, site)) {
                return false;
            }
            if let Some(rule) = self.conflict(operation, site, plan) {
                let why = if self.goal.explains {
                    format!("here, by {}", rules.rules[usize::from(rule)].name)
                } else {
                    String::new()
                };
                self.claim(*operation, line, &why);
                return false;
            }
            !self.releases(operation, site, plan) && (!calls || events().all(|it| it.outlives_calls))
        });
        self.pending = pending;
        let events: SmallVec<[u8; 4]> =
            plan.events.iter().copied().filter(|&id| plan.holds(self.event(id).is, site)).collect();
        if let Some(result) = self.unheld_result(site.inst, &events) {
            obligations
                .add(Obligation::Unmet, line, || format!("no event of the spec holds {result}, which this loads"));
        }
        if calls {
            self.disordered = 0;
            self.start_foreign(false);
        }
        self.issue(&events, site, plan);
    }

    /// Asks that an invariant hold now: each operation is one that it describes, or else is complete.
    pub fn arrive(&mut self, invariant: &Invariant, line: u32, obligations: &mut Obligations) {
        if self.disordered & !invariant.disordered != 0 {
            obligations
                .add(Obligation::Unmet, line, || "the next invariant takes an upset counter to be in order".into());
        }
        let is_described = |operation: &&Operation| invariant.pending.iter().any(|it| self.fits(operation, it));
        for operation in self.pending.iter().filter(|it| !is_described(it)).copied().collect_vec() {
            self.claim(operation, line, "behind this, as the next invariant lacks it");
        }
    }

    /// Ends the stretch, with one obligation for each set of counters that some claim speaks of.
    pub fn conclude(&mut self, line: u32, obligations: &mut Obligations) {
        self.claims.sort_by_key(|(counters, ..)| *counters);
        for group in self.claims.chunk_by(|this, that| this.0 == that.0) {
            let set = group[0].0;
            let histories = || (0..).zip(&self.histories).filter(|(at, _)| set >> at & 1 == 1).map(|(_, it)| it);
            let renumbered = |mut completion: Completion| {
                let (Completion::Done { counter, .. } | Completion::Outnumbered { counter, .. }) = &mut completion;
                *counter = (set & ((1 << *counter) - 1)).count_ones() as u8;
                completion
            };
            let claims = group.iter().map(|(_, claim, _)| claim.iter().copied().map(renumbered).collect::<Claim>());
            let counters = histories().map(|it| it.moments.clone()).collect();
            let notes = || {
                let claimed = group.iter().filter_map(|(.., note)| note.as_ref());
                histories().flat_map(|it| &it.waits).chain(claimed).cloned().sorted_by_key(|it| it.line).collect()
            };
            obligations.add_with_notes(
                Obligation::Complete { counters, claims: claims.sorted().dedup().collect() },
                line,
                notes,
            );
        }
        self.claims.clear();
        self.pending.clear();
        self.histories.fill_with(History::default);
    }
}
