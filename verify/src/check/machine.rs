//! What each instruction does to the counters, and whether an operation may still be pending.
//!
//! An instruction first waits, then uses its registers and memory, then raises its events. All that is known of a
//! pending operation is its *age*: while it is pending, at least that many younger operations of its queue are too,
//! as they cannot complete before it. A wait for a count no higher than the age therefore completes it. An operation
//! without a queue, or one that a disordering access has met, has no age, and only a count of 0 completes it.

use waitless_ir::spec::{CounterId, Counts, Event, EventId, IdSet};
use waitless_ir::{Entry, Function, Graph, Mark, Meaning, Rules, Trait, Value};

/// What one instruction does to the counters.
#[derive(Clone, Debug, Default)]
pub struct Effect {
    /// The counts that it waits for.
    pub waits: Counts,
    /// The events that it waits for without a count.
    pub ends: IdSet<EventId>,
    /// The events that it raises.
    pub raises: IdSet<EventId>,
    /// The counters whose order it upsets.
    pub disorders: IdSet<CounterId>,
    /// The counters whose order an operation that may be pending has upset, this one included.
    pub disordered: IdSet<CounterId>,
    /// Whether it may be skipped, so that it is no younger operation.
    pub may_skip: bool,
    /// Whether it is a call, after which only events that outlive calls are pending.
    pub calls: bool,
    /// Whether it could not be read. Nothing is followed across it, and its function is never safe.
    pub is_opaque: bool,
}

impl Effect {
    /// The effect of an instruction, if no disordering operation is pending before it.
    pub fn of(meaning: Meaning) -> Effect {
        let (inst, raises) = (meaning.inst, meaning.raises());
        let upsetting = raises.iter().map(|id| &meaning.rules.events[id]).filter(|event| meaning.is(event.disorders));
        let disorders = upsetting.map(|event| event.counter).collect();
        Effect {
            waits: meaning.waits(),
            ends: meaning.ends(),
            raises,
            disorders,
            disordered: disorders,
            may_skip: inst.marked(Mark::MaySkip),
            calls: inst.is(Trait::Call),
            is_opaque: inst.marked(Mark::Opaque),
        }
    }

    /// Whether it leaves every pending operation as it is.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.waits.is_empty() && self.ends.union(self.raises).is_empty() && !self.calls && !self.is_opaque
    }

    /// The counters that may be disordered after it, given those before it.
    pub fn disordered_after(&self, before: IdSet<CounterId>) -> IdSet<CounterId> {
        let drained = self.waits.iter().filter(|&&(_, count)| count == 0).map(|&(counter, _)| counter).collect();
        if self.calls || self.is_opaque { IdSet::default() } else { before.without(drained).union(self.disorders) }
    }
}

/// One event of a pending operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Aged {
    /// The event.
    pub event: EventId,
    /// The fewest younger operations in its queue, up to the counter's capacity; none if it can be overtaken.
    pub age: Option<u8>,
}

impl Aged {
    #[inline]
    fn of(self, rules: &Rules) -> &Event {
        &rules.events[self.event]
    }

    /// Its counter.
    #[inline]
    pub fn counter(self, rules: &Rules) -> CounterId {
        self.of(rules).counter
    }

    /// The weakest wait that completes it.
    pub fn weakest_wait(self, rules: &Rules) -> (CounterId, u8) {
        let counter = self.counter(rules);
        (counter, self.age.unwrap_or(0).min(rules.counters[counter].capacity - 1))
    }

    #[inline]
    fn survives(self, effect: &Effect, rules: &Rules) -> bool {
        let completes = |&(counter, count): &_| counter == self.counter(rules) && count <= self.age.unwrap_or(0);
        !effect.ends.contains(self.event) && !effect.waits.iter().any(completes)
    }

    #[inline]
    fn aged(self, effect: &Effect, rules: &Rules) -> Option<Aged> {
        let event = self.of(rules);
        if effect.is_opaque || effect.calls && !event.outlives_calls {
            return None;
        }
        let younger = effect.raises.iter().filter(|&id| rules.events[id].queue == event.queue && !effect.may_skip);
        let age = self.age.filter(|_| !effect.disorders.contains(event.counter));
        let capacity = rules.counters[event.counter].capacity;
        Some(Aged { age: age.map(|age| (age + younger.count() as u8).min(capacity)), ..self })
    }
}

/// What is known of an event that may be pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Track {
    /// The event itself.
    pub own: Aged,
    /// The access that it follows, whose completion also ends it.
    pub leader: Option<Aged>,
}

impl Track {
    /// An event that an instruction with this effect has just raised.
    pub fn born(event: EventId, effect: &Effect, rules: &Rules) -> Track {
        let new = |event: EventId| {
            let facts = &rules.events[event];
            Aged { event, age: (facts.queue.is_some() && !effect.disordered.contains(facts.counter)).then_some(0) }
        };
        let first = effect.raises.iter().find(|&id| rules.events[id].is_access);
        Track { own: new(event), leader: first.filter(|_| rules.events[event].follows).map(new) }
    }

    /// An event that other code has raised, at any time.
    pub fn foreign(event: EventId, rules: &Rules) -> Track {
        let facts = &rules.events[event];
        // Where no access can upset the order, the function's own operations still count as younger.
        let keeps_order = facts.queue.is_some() && !rules.may_disorder(facts.counter);
        Track { own: Aged { event, age: keeps_order.then_some(0) }, leader: None }
    }

    /// Whether it may still be pending once an instruction has done its waiting.
    #[inline]
    pub fn survives(self, effect: &Effect, rules: &Rules) -> bool {
        self.own.survives(effect, rules) && self.leader.is_none_or(|leader| leader.survives(effect, rules))
    }

    /// What it is once an instruction that it survived has issued.
    #[inline]
    pub fn aged(self, effect: &Effect, rules: &Rules) -> Option<Track> {
        let leader = self.leader.map_or(Some(None), |leader| leader.aged(effect, rules).map(Some))?;
        Some(Track { own: self.own.aged(effect, rules)?, leader })
    }

    /// What it is after an instruction, if it may still be pending.
    #[inline]
    pub fn after(self, effect: &Effect, rules: &Rules) -> Option<Track> {
        if effect.is_idle() { Some(self) } else { self.survives(effect, rules).then(|| self.aged(effect, rules))? }
    }

    /// Whether it may still be pending once an instruction has done its waiting, and its counter can hold it.
    #[inline]
    pub fn is_pending_at(self, effect: &Effect, rules: &Rules) -> bool {
        self.survives(effect, rules) && !self.is_saturated(rules)
    }

    /// Whether its counter cannot hold it and all that is younger. It is then complete, if issue stalls at a full counter.
    pub fn is_saturated(self, rules: &Rules) -> bool {
        let is_full = |it: Aged| it.age == Some(rules.counters[it.of(rules).counter].capacity);
        is_full(self.own) || self.leader.is_some_and(is_full)
    }

    /// Whether it is pending at least as long as `other`, whatever follows.
    #[inline]
    pub fn covers(self, other: Track) -> bool {
        let covers = |this: Aged, other: Aged| this.event == other.event && this.age <= other.age;
        covers(self.own, other.own) && self.leader.is_none_or(|it| other.leader.is_some_and(|other| covers(it, other)))
    }
}

/// A function with the effect of each instruction.
pub struct Machine<'a> {
    /// The function.
    pub function: &'a Function,
    /// The rules of its target.
    pub rules: &'a Rules,
    /// Its control flow.
    pub graph: Graph,
    /// The effect of each instruction.
    pub effects: Vec<Effect>,
    /// For each block, the counters that may be disordered at its start.
    pub disordered: Vec<IdSet<CounterId>>,
}

impl<'a> Machine<'a> {
    /// Works out the effects.
    pub fn new(function: &'a Function, rules: &'a Rules) -> Self {
        let graph = function.graph();
        let mut effects: Vec<Effect> =
            (0..function.insts.len()).map(|at| Effect::of(rules.meaning_at(function, at))).collect();
        let mut disordered = vec![IdSet::default(); function.blocks.len()];
        if effects.iter().any(|effect| !effect.disorders.is_empty()) {
            // The last visit of a block has its final state, so the effects end up right.
            let flow = |block: usize, before: &IdSet<CounterId>| {
                disordered[block] = *before;
                effects[function.blocks[block].insts.clone()].iter_mut().fold(*before, |before, effect| {
                    effect.disordered = effect.disordered_after(before);
                    effect.disordered
                })
            };
            graph.solve(IdSet::default(), flow, |known, more| std::mem::replace(known, known.union(*more)) != *known);
        }
        Machine { function, rules, graph, effects, disordered }
    }

    /// What an instruction means.
    #[inline]
    pub fn meaning(&self, index: usize) -> Meaning<'a> {
        self.rules.meaning_at(self.function, index)
    }

    /// What each instruction means.
    pub fn meanings(&self) -> impl Iterator<Item = Meaning<'a>> + '_ {
        (0..self.function.insts.len()).map(|index| self.meaning(index))
    }

    /// The events that an instruction has just raised.
    pub fn born(&self, index: usize) -> impl Iterator<Item = Track> + '_ {
        let effect = &self.effects[index];
        effect.raises.iter().map(move |event| Track::born(event, effect, self.rules))
    }

    /// The event that stands for an instruction's access to LDS.
    pub fn last_access(&self, index: usize) -> Option<Track> {
        self.born(index).filter(|it| it.own.of(self.rules).is_access).last()
    }

    /// What a pending event is after an instruction, if it may still be pending.
    #[inline]
    pub fn after(&self, track: Track, index: usize) -> Option<Track> {
        track.after(&self.effects[index], self.rules)
    }

    /// Whether other code's operations may be pending at the start.
    pub fn is_callable(&self) -> bool {
        self.function.entry == Entry::Callable
    }

    /// Whether no value passes through a virtual register, so that register hazards can be told.
    pub fn is_allocated(&self) -> bool {
        let mut operands = self.function.insts.iter().flat_map(|inst| &inst.operands);
        !self.function.has_virtual_registers
            || !operands.any(|it| matches!(it.value, Value::Virtual(_)) && !it.written && !it.undef)
    }

    /// The instructions that can run, block by block in reverse post-order.
    pub fn reachable(&self) -> impl Iterator<Item = usize> + '_ {
        self.graph.order.iter().flat_map(|&block| self.function.blocks[block].insts.clone())
    }
}
