//! Scenarios for the rules that ask for an operation to be complete: those about registers, order, and LDS.

use super::samples::{Op, Samples, Tie, can_meet};
use super::scenario::{Choice, Origin, Scenario, is_plain, kind};
use itertools::{Itertools, iproduct};
use waitless_ir::spec::{Builtin, Counts, Event, EventId, IdSet, OrderingId, RuleFamily, RuleId, Selector};
use waitless_ir::{Reg, Trait};
use waitless_verify::check::machine::Effect;

pub fn scenarios(samples: &Samples, is_wanted: impl Fn(RuleId) -> bool) -> Vec<Scenario> {
    let rules = &samples.rules;
    let wanted = |builtin| rules.builtin(builtin).filter(|&rule| is_wanted(rule));
    let mut scenarios = Vec::new();
    for builtin in [Builtin::Read, Builtin::Overwrite, Builtin::OverwriteDisputed, Builtin::Source] {
        scenarios.extend(wanted(builtin).into_iter().flat_map(|rule| of_registers(samples, rule, builtin)));
    }
    for at in rules.orderings.indices().filter(|&at| is_wanted(rules.orderings[at].rule)) {
        scenarios.extend(of_ordering(samples, at));
    }
    for (rule, [before, after]) in samples.overlaps.iter().filter_map(|it| Some((wanted(it.rule)?, it.parts.clone()))) {
        let events =
            before.last().map_or(IdSet::default(), |producer| leaders(samples, effect(samples, producer).raises));
        let origin = Origin::Pending(events, counts(samples, events, &before[before.len() - 1..]), None);
        scenarios.push(Scenario { rule, origin, before, after });
    }
    scenarios
}

fn effect(samples: &Samples, op: &Op) -> Effect {
    Effect::of(samples.rules.meaning(&op.inst))
}

fn event<'s>(samples: &'s Samples, id: EventId) -> &'s Event {
    &samples.rules.events[id]
}

/// Those of an operation's events that need a wait of their own, as they are not over with another of them.
fn leaders(samples: &Samples, events: IdSet<EventId>) -> IdSet<EventId> {
    let has_access = events.iter().any(|id| event(samples, id).is_access);
    events.iter().filter(|&id| !(has_access && event(samples, id).follows)).collect()
}

/// The weakest counts that complete these events of the first instruction, once the others have issued.
fn counts(samples: &Samples, events: IdSet<EventId>, ops: &[Op]) -> Counts {
    let effects = ops.iter().map(|op| effect(samples, op)).collect_vec();
    let count = |id| {
        let Event { counter, queue, .. } = *event(samples, id);
        let is_ordered = queue.is_some() && effects.iter().all(|it| !it.disorders.contains(counter));
        let younger =
            effects[1..].iter().flat_map(|it| it.raises.iter()).filter(|&it| event(samples, it).queue == queue);
        (counter, if is_ordered { younger.count() as u8 } else { 0 })
    };
    events.iter().map(count).sorted().unique_by(|&(counter, _)| counter).collect()
}

/// The registers that an event holds, as a built-in rule sees them.
fn held(event: &Event, builtin: Builtin) -> Option<&Selector> {
    if builtin == Builtin::Source { event.sources.as_ref() } else { event.results.as_ref() }
}

/// Whether an instruction that touches a register that an event holds breaks this rule.
fn offends(samples: &Samples, event: &Event, builtin: Builtin, consumer: &Op) -> bool {
    let [against, ends, free, disputed] = [event.against, event.ends, event.overwrite_free, event.overwrite_disputed]
        .map(|it| samples.holds(it, consumer));
    let is_this_rule = match builtin {
        Builtin::Overwrite => !free && !disputed,
        Builtin::OverwriteDisputed => !free && disputed,
        _ => true,
    };
    against && !ends && is_this_rule
}

/// One scenario for each event, and for reads one more for each event that can be younger on its counter.
fn of_registers(samples: &Samples, rule: RuleId, builtin: Builtin) -> Vec<Scenario> {
    let ops = samples.ops.iter().filter(|op| is_plain(op) && !op.inst.is(Trait::Branch));
    let ops = ops.map(|op| (op, effect(samples, op))).collect_vec();
    let mut choice = Choice::new();
    for (producer, id) in ops.iter().flat_map(|(op, effect)| effect.raises.iter().map(move |id| (*op, id))) {
        let own = event(samples, id);
        let Some(regs) = held(own, builtin).map(|it| it.regs(&producer.inst).collect_vec()) else { continue };
        let unwaiting = ops.iter().filter(|(_, effect)| effect.waits.is_empty());
        let paired = unwaiting.clone().filter(|(_, effect)| builtin == Builtin::Read && effect.ends.is_empty());
        let paired = paired.flat_map(|(op, effect)| effect.raises.iter().map(move |id| (*op, id)));
        let youngers =
            [None].into_iter().chain(paired.filter(|&(_, id)| event(samples, id).counter == own.counter).map(Some));
        let consumers = unwaiting.filter(|(op, _)| offends(samples, own, builtin, op));
        for (younger, (consumer, raised)) in iproduct!(youngers, consumers) {
            let touched: Vec<Reg> = if builtin == Builtin::Read {
                consumer.inst.reads().collect()
            } else {
                consumer.inst.writes().collect()
            };
            let meeting = iproduct!(&regs, &touched).find(|&(&held, &touched)| can_meet(held, touched));
            let Some((&first, &last)) = meeting else { continue };
            if !matches!(builtin, Builtin::Read | Builtin::Source) && consumer.inst.reads().any(|it| it.overlaps(last))
            {
                continue;
            }
            // Another access is a case of its own among those that overwrite a result.
            let other = raised.raises.iter().find(|&it| builtin == Builtin::Overwrite && event(samples, it).is_access);
            choice.offer((id, younger.map(|(_, id)| id), other), samples, || {
                let all = [producer].into_iter().chain(younger.map(|(op, _)| op)).chain([*consumer]).collect_vec();
                let ties = [(0, first), (all.len() - 1, last)].map(|(op, reg)| Tie { op, reg, group: 0, offset: 0 });
                let mut before = samples.tied(&all, &ties)?;
                let after = vec![before.pop()?];
                let holds_it = |it: &Event| {
                    held(it, builtin).is_some_and(|regs| regs.regs(&producer.inst).any(|reg| reg == first))
                };
                let is_met = |it: &Event| holds_it(it) && offends(samples, it, builtin, consumer);
                let events = effect(samples, producer).raises.iter().filter(|&id| is_met(event(samples, id))).collect();
                let origin = Origin::Pending(events, counts(samples, events, &before), None);
                Some(Scenario { rule, origin, before, after })
            });
        }
    }
    choice.scenarios().collect()
}

/// One scenario for each set of events that an ordering obligation waits for, and each way in which its instructions
/// synchronise.
fn of_ordering(samples: &Samples, at: OrderingId) -> Vec<Scenario> {
    let ordering = &samples.rules.orderings[at];
    let is_ordering = samples.rules.rules[ordering.rule].family == RuleFamily::Ordering;
    let those =
        |test| samples.ops.iter().filter(move |op| samples.holds(test, op) && (is_ordering || kind(op).is_none()));
    let (mut choice, mut first_events) = (Choice::new(), None);
    for (producer, consumer) in iproduct!(those(ordering.pending), those(ordering.before)) {
        let events = leaders(samples, effect(samples, producer).raises.intersection(ordering.events));
        let last = effect(samples, consumer);
        let is_same = ordering.same.is_none_or(|key| samples.value(key, producer) == samples.value(key, consumer));
        let Ok(kind) = [producer, consumer].into_iter().filter_map(kind).at_most_one() else { continue };
        // The wait that an acquire gets anyway would also end the events that follow it.
        let is_ended = super::scenario::kind(producer).is_some() && events.iter().any(|id| event(samples, id).follows);
        let waits_itself = !events.intersection(last.ends).is_empty() || !last.waits.is_empty();
        if events.is_empty() || is_ended || waits_itself || !is_same {
            continue;
        }
        // Every kind is tried with the first set of events, and every other set with one kind.
        let kind = kind.filter(|_| *first_events.get_or_insert(events) == events);
        choice.offer((events, kind), samples, || {
            let mut before = samples.tied(&[producer, consumer], &[])?;
            let after = vec![before.pop()?];
            let origin = Origin::Pending(events, counts(samples, events, &before), Some(at));
            Some(Scenario { rule: ordering.rule, origin, before, after })
        });
    }
    choice.scenarios().collect()
}
