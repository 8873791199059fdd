//! Which events each instruction needs to be over, whatever the waits are that see to it.
//!
//! A wait is not kept as a count but as a debt. Every event is followed twice: under the input's waits, and under
//! the waits that are really placed. Once the input's waits have completed it, it is *owed*, and must be over before
//! the next instruction that could tell: one that uses its registers, one that a rule names, or a memory operation
//! whose order with it the input guaranteed. Ages are kept apart, not merged, so a load of the trip before last can
//! be owed while the same load of the last trip is not.
//!
//! Where the input is safe only if its FLAT accesses are not to LDS, every event is also followed without that
//! assumption. What the input completes under this strict reading is owed too, so no wait goes on the strength of it.

use crate::analysis::context::Context;
use crate::analysis::dependence::keep_order;
use crate::analysis::facts::Facts;
use crate::analysis::units::{Unit, units};
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::OnceCell;
use std::ops::Range;
use waitless_ir::spec::{CounterId, Counts, EventId, IdSet};
use waitless_ir::{Block, Class, Function, Rules};
use waitless_verify::certify::Hold;
use waitless_verify::check::counters::Counters;
use waitless_verify::check::machine::Effect;
use waitless_verify::{Machine, Track};

/// Beyond this many pending events, those that no instruction can tell apart are followed as one. Stores that nothing
/// waits for would else pile up, each at every age.
const MOST_APART: usize = 128;

index_vec::define_index_type! { pub(crate) struct HolderId = u32; }

/// One event of one instruction, or of other code, with all that it holds.
#[derive(Clone, Debug)]
pub(crate) struct Holder {
    /// The instruction that raises it; none if other code does.
    pub inst: Option<usize>,
    pub event: EventId,
    /// 0 if it is followed as the checker reads the function, and 1 under the strict reading.
    pub reading: usize,
    pub subjects: SmallVec<[Hold; 3]>,
}

/// An event that may be pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pending {
    pub holder: HolderId,
    /// How far it has come under the waits that are placed.
    pub placed: Track,
    /// How far it has come under the input's waits; none once it is owed.
    pub given: Option<Track>,
}

/// What may be pending at a place.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Open {
    pub events: Vec<Pending>,
    /// The counters whose order is upset under the waits that are placed, under each reading.
    pub disordered: [IdSet<CounterId>; 2],
}

impl Open {
    /// Adds what is pending on another path, and says whether anything was new.
    pub fn join(&mut self, other: &Open) -> bool {
        let before = (self.events.len(), self.disordered);
        self.events.extend(&other.events);
        self.events.sort_unstable();
        self.events.dedup();
        self.disordered = [0, 1].map(|reading| self.disordered[reading].union(other.disordered[reading]));
        before != (self.events.len(), self.disordered)
    }

    /// Whether the same events are pending, in whatever order they are listed.
    pub fn is_same(&self, other: &Open) -> bool {
        let all = |open: &Open| open.events.iter().copied().collect::<std::collections::BTreeSet<_>>();
        self.disordered == other.disordered && all(self) == all(other)
    }

    /// Places a wait that the input does not have.
    pub fn wait(&mut self, counts: &Counts, rules: &Rules) {
        let effect = Effect { waits: counts.clone(), ..Effect::default() };
        self.events.retain(|it| it.placed.survives(&effect, rules));
        self.disordered = self.disordered.map(|before| effect.disordered_after(before));
    }
}

/// The weakest counts that complete all of these events.
pub(crate) fn weakest(tracks: impl Iterator<Item = Track>, rules: &Rules) -> Counts {
    let mut tracks: SmallVec<[Track; 8]> = tracks.collect();
    // Accesses come first, as a wait for one also ends the holds that follow it.
    tracks.sort_unstable_by_key(|track| track.leader.is_some());
    let mut effect = Effect::default();
    for track in tracks {
        if track.survives(&effect, rules) {
            let (counter, count) = track.own.weakest_wait(rules);
            effect.waits.retain(|&mut (other, _)| other != counter);
            effect.waits.push((counter, count));
        }
    }
    effect.waits.sort_unstable();
    effect.waits
}

/// A function, with its units and its events.
pub(crate) struct Needs<'a> {
    pub context: &'a Context<'a>,
    pub function: &'a Function,
    pub machine: Machine<'a>,
    strict: Option<Machine<'a>>,
    pub counters: Counters<'a>,
    pub facts: Vec<Facts>,
    /// The units of each block.
    pub units: Vec<Vec<Unit>>,
    pub holders: IndexVec<HolderId, Holder>,
    /// The holders that each instruction leaves, and then those of the caller.
    born: Vec<Range<usize>>,
    /// For each holder, the first that every instruction needs just as much.
    first_alike: OnceCell<IndexVec<HolderId, HolderId>>,
}

impl<'a> Needs<'a> {
    /// `assumed` is the function as the checker reads it, if that differs.
    pub fn new(function: &'a Function, assumed: Option<&'a Function>, context: &'a Context<'a>) -> Needs<'a> {
        let rules = context.rules;
        let machine = Machine::new(assumed.unwrap_or(function), rules);
        let strict = assumed.map(|_| Machine::new(function, rules));
        let counters = Counters::new(&machine, context.options);
        let facts: Vec<Facts> = function.insts.iter().map(|inst| context.classifier.facts(inst)).collect();
        let foreign = |only_outliving: bool| {
            let is_left = |event: &waitless_ir::spec::Event| event.outlives_calls || event.is_access && !only_outliving;
            rules.events.indices().filter(|&id| is_left(&rules.events[id])).collect()
        };
        let (mut holders, mut born, count) = (IndexVec::new(), Vec::new(), function.insts.len());
        for index in 0..=count {
            let first = holders.len();
            for (reading, machine) in std::iter::once(&machine).chain(&strict).enumerate() {
                let mut tokens = Vec::new();
                let (inst, events) = match machine.effects.get(index) {
                    Some(effect) if effect.is_idle() => continue,
                    Some(effect) => {
                        counters.births(index, machine.meaning(index), effect, |token| tokens.push(token));
                        if effect.calls { (None, foreign(true)) } else { (Some(index), effect.raises) }
                    }
                    None => {
                        tokens = counters.entry(machine);
                        (None, if machine.is_callable() { foreign(false) } else { IdSet::default() })
                    }
                };
                for event in events.iter() {
                    let subjects =
                        tokens.iter().filter(|it| it.track.own.event == event).map(|it| it.subject).collect();
                    holders.push(Holder { inst, event, reading, subjects });
                }
            }
            born.push(first..holders.len());
        }
        // Before allocation, a merge between two scheduling barriers is one that the author expects of llc.
        let move_pinned = context.settings.move_pinned || function.has_virtual_registers;
        let split = |it: &Block| units(function, it, &facts[it.insts.clone()], rules, move_pinned);
        let units = function.blocks.iter().map(split).collect();
        Needs {
            context,
            function,
            machine,
            strict,
            counters,
            facts,
            units,
            holders,
            born,
            first_alike: OnceCell::new(),
        }
    }

    /// The effects of an instruction, under each reading.
    pub fn effects(&self, index: usize) -> [&Effect; 2] {
        [&self.machine, self.strict.as_ref().unwrap_or(&self.machine)].map(|machine| &machine.effects[index])
    }

    /// The effect of an instruction, under a holder's reading.
    pub fn effect(&self, holder: HolderId, index: usize) -> &Effect {
        self.effects(index)[self.holders[holder].reading]
    }

    /// The holders that an instruction leaves.
    pub fn born(&self, index: usize) -> impl Iterator<Item = HolderId> + use<> {
        self.born[index].clone().map(HolderId::new)
    }

    /// How a holder's event stands just after an instruction with this effect has left it.
    pub fn newborn(&self, holder: HolderId, effect: &Effect) -> Track {
        match &self.holders[holder] {
            Holder { inst: None, event, .. } => Track::foreign(*event, self.context.rules),
            Holder { event, .. } => Track::born(*event, effect, self.context.rules),
        }
    }

    /// As [`Needs::newborn`], where other counters may be disordered than in the input.
    pub fn reborn(&self, holder: HolderId, effects: [&Effect; 2], disordered: [IdSet<CounterId>; 2]) -> Track {
        let reading = self.holders[holder].reading;
        self.newborn(holder, &Effect { disordered: disordered[reading], waits: Counts::new(), ..*effects[reading] })
    }

    /// Whether an event is an access, and not just a hold on registers.
    pub fn is_access(&self, holder: HolderId) -> bool {
        self.context.rules.events[self.holders[holder].event].is_access
    }

    /// Whether an event belongs to an access, so that later effects may count on its being over.
    pub fn is_of_access(&self, holder: HolderId) -> bool {
        self.holders[holder].inst.is_none_or(|inst| self.facts[inst].is_access) || self.is_access(holder)
    }

    /// What is pending at the start of the function.
    pub fn entry(&self) -> Open {
        let pending = |holder| {
            let track = self.newborn(holder, &Effect::default());
            Pending { holder, placed: track, given: Some(track) }
        };
        Open { events: self.born(self.function.insts.len()).map(pending).collect(), ..Open::default() }
    }

    /// Whether an instruction must not start while an event is pending, which has come as far as `given`.
    pub fn needs(&self, holder: HolderId, given: Option<Track>, index: usize) -> bool {
        let (rules, held, meaning) = (self.context.rules, &self.holders[holder], self.machine.meaning(index));
        let is_owed = given.is_none_or(|track| !track.survives(self.effect(holder, index), rules));
        let conflicts = |&subject: &Hold| {
            self.counters.conflict(subject, held.event, meaning).is_some_and(|conflict| {
                let is_error = rules.is_error(conflict.rule);
                is_owed || held.reading == 0 && is_error && conflict.register.is_some()
            })
        };
        held.subjects.iter().any(conflicts) || is_owed && self.awaits(held.inst, index)
    }

    /// Whether two instructions must start in the order that they have, for the sake of memory.
    pub fn keep_order(&self, first: usize, second: usize) -> bool {
        let insts = [first, second].map(|at| &self.function.insts[at]);
        keep_order(insts, [&self.facts[first], &self.facts[second]], self.context.options)
    }

    /// Whether it matters that the input has an access complete before an instruction starts.
    fn awaits(&self, access: Option<usize>, index: usize) -> bool {
        let meaning = |at: usize| self.context.rules.meaning(&self.function.insts[at]);
        let is_affected = |access: usize| {
            let (this, that) = (&self.facts[access], &self.facts[index]);
            let can_overtake = || {
                let (first, second) = (meaning(access), meaning(index));
                first.value(Class::OvertakenBy) & second.value(Class::Route) != 0
                    || first.lds_access().zip(second.lds_access()).is_some_and(|(one, other)| one.copy || other.copy)
            };
            let is_plain =
                |at: usize| self.context.options.is_plain(&self.function.insts[at]) && !self.facts[at].synchronises;
            let is_plain = is_plain(access) && is_plain(index);
            this.is_access && (!is_plain || !that.is_access || this.may_collide(that) && can_overtake())
        };
        access.is_none_or(is_affected) && meaning(index).is(Class::AwaitsCompletion)
    }

    /// Takes an event across an instruction, of which `is_placed` says whether it stays in the program.
    fn after(&self, pending: Pending, index: usize, is_placed: bool) -> Option<Pending> {
        let (effect, rules) = (self.effect(pending.holder, index), self.context.rules);
        let placed = if is_placed { pending.placed.after(effect, rules)? } else { pending.placed };
        let given = pending.given.and_then(|track| track.after(effect, rules));
        (self.is_access(pending.holder) || !placed.is_saturated(rules)).then_some(Pending { placed, given, ..pending })
    }

    fn first_alike(&self) -> IndexVec<HolderId, HolderId> {
        // This is all that `awaits` asks of an access.
        let kind = |at: usize| {
            let (facts, meaning) = (&self.facts[at], self.context.rules.meaning(&self.function.insts[at]));
            let route = (meaning.value(Class::OvertakenBy), meaning.lds_access().map(|it| it.copy));
            (
                facts.is_access,
                facts.synchronises || !self.context.options.is_plain(meaning.inst),
                facts.memories,
                facts.written_memories,
                route,
            )
        };
        let mut first = FxHashMap::default();
        let holders = self.holders.iter_enumerated();
        holders
            .map(|(id, it)| *first.entry((it.inst.map(kind), it.event, it.reading, &it.subjects)).or_insert(id))
            .collect()
    }

    /// Takes all that is pending across an instruction.
    pub fn step(&self, open: &mut Open, index: usize, is_placed: bool) {
        let effects = self.effects(index);
        if effects[0].is_idle() {
            return;
        }
        open.events.retain_mut(|it| self.after(*it, index, is_placed).map(|after| *it = after).is_some());
        if is_placed {
            open.disordered = [0, 1].map(|reading| effects[reading].disordered_after(open.disordered[reading]));
            open.events.extend(self.born(index).map(|holder| Pending {
                holder,
                placed: self.reborn(holder, effects, open.disordered),
                given: Some(self.newborn(holder, self.effect(holder, index))),
            }));
        }
        if open.events.len() > MOST_APART {
            let first_alike = self.first_alike.get_or_init(|| self.first_alike());
            open.events.iter_mut().for_each(|it| it.holder = first_alike[it.holder]);
            open.events.sort_unstable();
            open.events.dedup();
        }
    }

    /// Whether an instruction of a unit needs an event before the unit's own waits have ended it.
    pub fn is_needed(&self, pending: Pending, unit: &Unit) -> bool {
        let mut left = Some(pending);
        unit.insts.clone().any(|index| {
            let before = left.filter(|it| it.placed.survives(&self.machine.effects[index], self.context.rules));
            left = before.and_then(|it| self.after(it, index, true));
            before.is_some_and(|it| self.needs(it.holder, it.given, index))
        })
    }

    /// What may be pending before each block that can run, with the waits as they are written.
    pub fn as_written(&self) -> Vec<Option<Open>> {
        let flow = |block: usize, before: &Open| {
            let mut open = before.clone();
            self.function.blocks[block].insts.clone().for_each(|index| self.step(&mut open, index, true));
            open
        };
        self.machine.graph.solve(self.entry(), flow, Open::join)
    }
}
