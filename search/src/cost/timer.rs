//! What the model says about one function and its instructions.

use crate::cost::measured::Measured;
use crate::cost::model::{Figure, Formulas, Key, LONGEST, Limit, Model};
use crate::cost::nest::Nest;
use crate::cost::occupancy::occupancy;
use crate::cost::odds::Odds;
use crate::cost::sharing::{Occupancy, Resource, Work};
use crate::cost::timeline::{Cycles, Flight, Timing};
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;
use waitless_ir::spec::{Event, EventId, Formula};
use waitless_ir::{Function, Inst, Meaning, Result, Rules, Trait};

/// Gives each event of the rules the number of its queue. An event that keeps no order has a queue to itself.
pub(crate) fn queues(rules: &Rules) -> IndexVec<EventId, u8> {
    let first_alike = |(at, event): (usize, &Event)| {
        let is_alike = |it: &Event| event.queue.is_some() && (it.counter, it.queue) == (event.counter, event.queue);
        rules.events.iter().position(is_alike).unwrap_or(at) as u8
    };
    rules.events.iter().enumerate().map(first_alike).collect()
}

fn figure(meaning: Meaning, formula: &Formula) -> Cycles {
    meaning.value(formula).clamp(0, LONGEST) as Cycles
}

/// An origin, an opcode, and a hash of the operands, which is all that a rewrite changes without giving up the origin.
type Identity = (Option<u32>, u16, u64);

/// How an event is timed.
#[derive(Clone, Copy)]
struct EventModel {
    queue: u8,
    group: usize,
    /// The factor on its latency.
    scale: f64,
}

/// Times one function, and the functions that are made from it. These have the same blocks.
pub(crate) struct Timer<'a> {
    pub rules: &'a Rules,
    pub nest: Nest,
    pub odds: Odds,
    pub occupancy: Occupancy,
    measured: Option<&'a Measured>,
    /// The origins of the barriers right behind another, at which no wave is late.
    second_barriers: FxHashSet<u32>,
    formulas: Arc<Formulas>,
    events: IndexVec<EventId, EventModel>,
    known: RefCell<FxHashMap<Identity, Rc<Timing>>>,
}

impl<'a> Timer<'a> {
    pub fn new(function: &Function, rules: &'a Rules, model: &'a Model) -> Result<Timer<'a>> {
        let (formulas, nest) = (model.formulas(rules)?, Nest::of(function));
        let event = |(event, queue): (&Event, u8)| {
            let (group, scale) = model.group_of(&event.name);
            EventModel { queue, group, scale }
        };
        let value = |inst: &Inst, key: Key| figure(rules.meaning(inst), &formulas.instruction[key as usize]);
        let limit = |limit: Limit| rules.constant(&formulas.processor[limit as usize]).clamp(0, LONGEST) as u32;
        let pairs = function.blocks.iter().flat_map(|block| function.insts[block.insts.clone()].iter().tuple_windows());
        let repeated =
            pairs.filter(|(first, second)| value(first, Key::Barrier) > 0 && value(second, Key::Barrier) > 0);
        Ok(Timer {
            rules,
            odds: Odds::new(function, rules, &nest, model, |branch| value(branch, Key::Taken).clamp(1, 99)),
            nest,
            occupancy: occupancy(function, limit, model.has_waves().then(|| model.waves())),
            measured: model.measured(function),
            second_barriers: repeated.filter_map(|(_, second)| second.origin).collect(),
            events: rules.events.iter().zip(queues(rules)).map(event).collect(),
            formulas,
            known: RefCell::default(),
        })
    }

    pub fn time(&self, inst: &Inst) -> Rc<Timing> {
        if inst.origin.is_none() && inst.operands.len() > 1 {
            return Rc::new(self.compute(inst));
        }
        let key = (inst.origin, inst.opcode.id, FxBuildHasher.hash_one(&inst.operands));
        self.known.borrow_mut().entry(key).or_insert_with(|| Rc::new(self.compute(inst))).clone()
    }

    fn flight(&self, id: EventId, meaning: Meaning) -> Flight {
        let (event, EventModel { queue, group, scale }) = (&self.rules.events[id], self.events[id]);
        let group = &self.formulas.groups[group];
        let value = |which: Figure| figure(meaning, &group.figures[which as usize]);
        let measured = self.measured.and_then(|it| it.latencies.get(&(meaning.inst.line, id)).copied());
        let scaled = |cycles: Cycles| (f64::from(cycles) * scale).round().min(LONGEST as f64) as Cycles;
        Flight {
            event: id,
            counter: event.counter,
            capacity: self.rules.counters[event.counter].capacity,
            queue,
            in_order: event.queue.is_some(),
            latency: scaled(measured.unwrap_or_else(|| value(Figure::Latency))),
            transfer: value(Figure::Transfer),
            cold: if measured.is_some() { 0 } else { scaled(value(Figure::Cold)) },
            path: group.path,
            backlog: value(Figure::Backlog),
        }
    }

    fn compute(&self, inst: &Inst) -> Timing {
        let (meaning, rules) = (self.rules.meaning(inst), self.rules);
        let value = |key: Key| figure(meaning, &self.formulas.instruction[key as usize]);
        let (issue, result, unit) = (value(Key::Issue), value(Key::Result), value(Key::Unit).min(2) as u8);
        let mut counts = meaning.waits();
        if inst.is(Trait::Call) {
            // The callee starts by waiting for these, and its own cost is reckoned with nothing in flight.
            let outlives = |counter| rules.events.iter().any(|it| it.counter == counter && it.outlives_calls);
            counts.extend(rules.events.iter().filter(|it| !outlives(it.counter)).map(|it| (it.counter, 0)).unique());
        }
        let is_second = inst.origin.is_some_and(|it| self.second_barriers.contains(&it));
        let barrier = if is_second { 0 } else { value(Key::Barrier) };
        let mut timing = Timing {
            issue: issue + barrier + value(Key::Pause),
            barrier,
            pause: value(Key::Pause),
            result,
            unit,
            busy: if unit == 0 { 0 } else { value(Key::Busy) },
            drains_alu: value(Key::DrainsAlu) != 0,
            drains_all: value(Key::DrainsAll) != 0,
            jump: if inst.is(Trait::Branch) { value(Key::Jump) } else { 0 },
            only_waits: rules.wait_form(inst).is_some(),
            counts,
            flights: meaning.raises().iter().map(|id| self.flight(id, meaning)).collect(),
            reads: inst.reads().collect(),
            writes: inst.writes().filter(|_| result > issue).collect(),
            work: Work::default(),
        };
        let on_alu = f64::from(issue.max(value(Key::AluBusy)));
        match value(Key::Alu) {
            0 => {}
            1 => timing.work[Resource::Vector] = on_alu,
            _ => timing.work[Resource::Scalar] = on_alu,
        }
        timing.work[Resource::Issue] = value(Key::Slot).min(issue).into();
        timing.work[if unit == 1 { Resource::Matrix } else { Resource::Transcendental }] = timing.busy.into();
        for (path, transfer) in timing.flights.iter().filter_map(|it| Some((it.path?, it.transfer))) {
            timing.work[path.resource()] += f64::from(transfer);
        }
        timing
    }
}
