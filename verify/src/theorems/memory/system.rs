//! A lowered litmus test, reduced to what the memory system can tell apart.
//!
//! Everything here is read off the instructions by the spec. Targets that behave alike give equal values.

use super::litmus::{Action, Litmus};
use waitless_ir::spec::{Cache, CounterId, Counts, Formula, Hierarchy, QueueId};
use waitless_ir::{Inst, Rules, Scope};

/// What an instruction does in the memory system. Sets of levels have one bit for each, and memory is the last level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Effect {
    Nothing,
    /// An access to global memory, with the levels that may answer it.
    Global {
        place: usize,
        action: Action,
        served_by: u8,
    },
    Lds {
        place: usize,
        action: Action,
        flat: bool,
    },
    Maintain {
        invalidates: u8,
        writes_back: u8,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Op {
    /// The counts that it waits for first.
    pub waits: Counts,
    /// The counters that count it, each with the queue in whose order it is reported.
    pub events: Vec<(CounterId, Option<QueueId>)>,
    pub effect: Effect,
    /// What it reads in the forbidden outcome.
    pub reads: Option<i64>,
}

/// The orders that the hardware keeps without being asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Orders {
    /// Accesses reach the first cache in the order of issue.
    pub arrival: bool,
    /// Stores of different waves leave the first cache in the order of arrival.
    pub departure: bool,
    /// A FLAT access to LDS keeps its place among its wave's DS accesses.
    pub flat: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct System {
    pub waves: Vec<Vec<Op>>,
    /// The final values in the forbidden outcome, by place.
    pub ends: Vec<(usize, i64)>,
    /// How many levels of cache there are.
    pub caches: usize,
    /// For each two waves, the first level that they are sure to share. They may share nearer ones too.
    pub meet: Vec<Vec<usize>>,
    pub orders: Orders,
}

impl System {
    /// `code` has each wave's instructions, in which `origin` names the test's steps. The waves lie within `spread`.
    pub fn new(test: &Litmus, code: &[Vec<Inst>], spread: Scope, rules: &Rules, hierarchy: &Hierarchy) -> System {
        let caches = &hierarchy.caches;
        let meet = |one: usize, other: usize| {
            let scope = if test.are_neighbours(one, other) { Scope::Workgroup } else { spread };
            caches.iter().position(|cache| one == other || cache.shared_by >= scope).unwrap_or(caches.len())
        };
        let waves = 0..test.waves.len();
        let flat = hierarchy.flat_follows_lds.is_some();
        System {
            waves: waves.clone().map(|wave| ops(test, wave, &code[wave], rules, caches)).collect(),
            ends: test.ends.iter().map(|(place, &value)| (test.place(place), value)).collect(),
            caches: caches.len(),
            meet: waves.clone().map(|one| waves.clone().map(|other| meet(one, other)).collect()).collect(),
            orders: Orders { arrival: hierarchy.arrives_in_order, departure: false, flat },
        }
    }
}

fn ops(test: &Litmus, wave: usize, code: &[Inst], rules: &Rules, caches: &[Cache]) -> Vec<Op> {
    let events = |inst| rules.events.iter().filter(move |it| it.is_access && rules.meaning(inst).is(it.is));
    let disorders = |counter: CounterId| {
        code.iter().any(|inst| events(inst).any(|it| it.counter == counter && rules.meaning(inst).is(it.disorders)))
    };
    let op = |inst| {
        let meaning = rules.meaning(inst);
        let levels = |formula: fn(&Cache) -> &Formula| {
            caches.iter().rev().fold(0, |bits, cache| bits << 1 | u8::from(meaning.is(formula(cache))))
        };
        let step = inst.origin.and_then(|index| test.waves[wave].get(index as usize));
        let step = step.filter(|step| step.action != Action::Fence);
        let effect = match step.map(|step| (step, test.place(&step.place), step.action)) {
            Some((step, place, action)) if step.is_in_lds() => Effect::Lds { place, action, flat: step.flat },
            Some((step, place, action)) => {
                let holding =
                    |bits, cache: &Cache| bits << 1 | u8::from(cache.holds_flags || !test.is_flag(&step.place));
                // A cache that misses may fill its line with a plain request, so the access's own bits end there.
                let first = (levels(|it| &it.serves) | 1 << caches.len()).trailing_zeros();
                Effect::Global { place, action, served_by: caches.iter().rev().fold(1, holding) >> first << first }
            }
            None => match (levels(|it| &it.invalidated_by), levels(|it| &it.written_back_by)) {
                (0, 0) => Effect::Nothing,
                (invalidates, writes_back) => Effect::Maintain { invalidates, writes_back },
            },
        };
        let events = events(inst).map(|it| (it.counter, it.queue.filter(|_| !disorders(it.counter)))).collect();
        Op { waits: meaning.waits(), events, effect, reads: step.and_then(|step| step.reads) }
    };
    let matters = |op: &Op| op.effect != Effect::Nothing || !op.waits.is_empty() || !op.events.is_empty();
    code.iter().map(op).filter(matters).collect()
}
