//! The latency model: a data file, and what it says about each instruction.

use crate::cost::timeline::{Flight, Timing};
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Deserialize;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use strum::VariantNames;
use waitless_ir::spec::{Event, EventId, Formula, Text, Version, read_toml};
use waitless_ir::{Error, Inst, Result, Rules, Target, Trait};

/// The group of the events that no group names.
const OTHER: &str = "other";
/// No single figure is taken to be larger, so that a block's time fits in 32 bits.
const LONGEST: i64 = 20_000;

/// The keys of the `[instruction]` table.
#[derive(Clone, Copy, VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Key {
    Issue,
    Result,
    Unit,
    Busy,
    DrainsAlu,
    DrainsAll,
    Jump,
    Taken,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: Version,
    trips: Option<u32>,
    waves: Option<u32>,
    #[serde(default)]
    instruction: BTreeMap<String, Text>,
    #[serde(default)]
    events: BTreeMap<String, Group>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    names: Option<Vec<Text>>,
    latency: Option<Text>,
    transfer: Option<Text>,
    memory: Option<bool>,
}

/// Latencies, issue costs and block weights. A wrong figure here may cost speed, but never changes a verdict.
#[derive(Clone)]
pub struct Model {
    instruction: BTreeMap<String, Text>,
    events: BTreeMap<String, Group>,
    trips: u32,
    waves: u32,
    memory_scale: f64,
    compiled: Arc<Mutex<FxHashMap<Target, Arc<Formulas>>>>,
}

static BUILT_IN: LazyLock<Model> = LazyLock::new(|| {
    let (instruction, events, compiled) = Default::default();
    let empty = Model { instruction, events, trips: 1, waves: 1, memory_scale: 1.0, compiled };
    empty.with_file("latencies.toml", Model::BUILT_IN).unwrap_or_else(|error| panic!("the model is broken: {error}"))
});

/// The built-in model.
impl Default for Model {
    fn default() -> Model {
        Model { compiled: Arc::default(), ..BUILT_IN.clone() }
    }
}

impl Model {
    /// The text of the built-in model.
    pub const BUILT_IN: &str = include_str!("../../model/latencies.toml");

    /// Adds a model file, whose keys replace those that are there. `name` is for messages.
    ///
    /// # Errors
    /// If the file is no model, or has a key or an expression that cannot be read.
    pub fn with_file(mut self, name: &str, text: &str) -> Result<Model> {
        let file: File = read_toml(name, text)?;
        for (key, text) in file.instruction {
            if !Key::VARIANTS.contains(&key.as_str()) {
                return Err(text.error(format!("unknown key {key:?}; the keys are {}", Key::VARIANTS.join(", "))));
            }
            check_figure(&text)?;
            self.instruction.insert(key, text);
        }
        for (key, added) in file.events {
            added.latency.iter().chain(&added.transfer).try_for_each(check_figure)?;
            if let Some(names) = &added.names {
                let others = self.events.values_mut().filter_map(|group| group.names.as_mut());
                others.for_each(|listed| listed.retain(|name| names.iter().all(|it| it.as_str() != name.as_str())));
            }
            let old = self.events.remove(&key).unwrap_or_default();
            let group = Group {
                names: added.names.or(old.names),
                latency: added.latency.or(old.latency),
                transfer: added.transfer.or(old.transfer),
                memory: added.memory.or(old.memory),
            };
            if group.names.is_none() || group.latency.is_none() {
                return Err(Error::new(format!("the new group {key:?} needs `names` and `latency`")).in_file(name));
            }
            self.events.insert(key, group);
        }
        self.compiled = Arc::default();
        let (trips, waves) = (file.trips.unwrap_or(self.trips), file.waves.unwrap_or(self.waves));
        self.with_trips(trips).and_then(|model| model.with_waves(waves)).map_err(|error| error.in_file(name))
    }

    /// Sets how often a loop's header runs each time that the loop is entered.
    ///
    /// # Errors
    /// Unless it is from 1 to 1,000,000.
    pub fn with_trips(self, trips: u32) -> Result<Model> {
        match trips {
            1..=1_000_000 => Ok(Model { trips, ..self }),
            _ => Err(Error::new(format!("a trip count is from 1 to 1000000, not {trips}"))),
        }
    }

    /// Sets how many waves share a SIMD.
    ///
    /// # Errors
    /// Unless it is from 1 to 32.
    pub fn with_waves(self, waves: u32) -> Result<Model> {
        match waves {
            1..=32 => Ok(Model { waves, ..self }),
            _ => Err(Error::new(format!("a SIMD holds from 1 to 32 waves, not {waves}"))),
        }
    }

    /// Multiplies every memory latency.
    ///
    /// # Errors
    /// Unless the factor is from 0.01 to 50.
    pub fn with_memory_scale(self, memory_scale: f64) -> Result<Model> {
        match (0.01..=50.0).contains(&memory_scale) {
            true => Ok(Model { memory_scale, ..self }),
            false => Err(Error::new(format!("memory latencies can be scaled by 0.01 to 50, not by {memory_scale}"))),
        }
    }

    /// How often a loop's header runs each time that the loop is entered.
    pub fn trips(&self) -> u32 {
        self.trips
    }

    /// How many waves share a SIMD.
    pub fn waves(&self) -> u32 {
        self.waves
    }

    fn formulas(&self, rules: &Rules) -> Result<Arc<Formulas>> {
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(formulas) = compiled.get(&rules.target) {
            return Ok(formulas.clone());
        }
        let mut names = self.events.values().flat_map(|group| group.names.iter().flatten());
        if let Some(name) = names.find(|name| !rules.knows_event(name.as_str())) {
            return Err(name.error(format!("the spec has no event {:?}", name.as_str())));
        }
        let zero = Text::from("0");
        let of_groups = self.events.values().flat_map(|group| [&group.latency, &group.transfer]);
        let texts = Key::VARIANTS.iter().map(|key| self.instruction.get(*key)).chain(of_groups.map(Option::as_ref));
        let formulas = Arc::new(Formulas(rules.formulas(texts.map(|text| text.unwrap_or(&zero)))?));
        Ok(compiled.entry(rules.target.clone()).or_insert(formulas).clone())
    }
}

fn check_figure(text: &Text) -> Result<()> {
    match text.as_str().parse::<i64>() {
        Ok(figure) if !(0..=LONGEST).contains(&figure) => Err(text.error(format!("a figure is from 0 to {LONGEST}"))),
        _ => text.expr().map(drop),
    }
}

/// The formulas of each [`Key`], then each group's latency and transfer.
struct Formulas(Vec<Formula>);

/// Gives each event of the rules the number of its queue. An event that keeps no order has a queue to itself.
pub(crate) fn queues(rules: &Rules) -> IndexVec<EventId, u8> {
    let first_alike = |(at, event): (usize, &Event)| {
        let is_alike = |it: &Event| event.queue.is_some() && (it.counter, it.queue) == (event.counter, event.queue);
        rules.events.iter().position(is_alike).unwrap_or(at) as u8
    };
    rules.events.iter().enumerate().map(first_alike).collect()
}

/// An origin, an opcode, and a hash of the operands, which is all that a rewrite changes without giving up the origin.
type Identity = (Option<u32>, u16, u64);

/// How an event is timed.
#[derive(Clone, Copy)]
struct EventModel {
    queue: u8,
    /// The place of its latency among the formulas, and the factor on that.
    at: usize,
    scale: f64,
}

/// Times the instructions of one function, and of the functions that are made from it.
pub(crate) struct Timer<'a> {
    pub rules: &'a Rules,
    pub model: &'a Model,
    formulas: Arc<Formulas>,
    events: IndexVec<EventId, EventModel>,
    known: RefCell<FxHashMap<Identity, Rc<Timing>>>,
}

impl<'a> Timer<'a> {
    pub fn new(rules: &'a Rules, model: &'a Model) -> Result<Timer<'a>> {
        let place = |wanted: &dyn Fn(&str, &Group) -> bool| {
            model.events.iter().find_position(|(key, group)| wanted(key, group))
        };
        let events = rules.events.iter().zip(queues(rules)).filter_map(|(event, queue)| {
            let named = place(&|_, group| group.names.iter().flatten().any(|name| name.as_str() == event.name));
            let (at, (_, group)) = named.or_else(|| place(&|key, _| key == OTHER))?;
            let scale = if group.memory == Some(false) { 1.0 } else { model.memory_scale };
            Some(EventModel { queue, at: Key::VARIANTS.len() + 2 * at, scale })
        });
        let (events, formulas) = (events.collect(), model.formulas(rules)?);
        Ok(Timer { rules, model, formulas, events, known: RefCell::default() })
    }

    pub fn time(&self, inst: &Inst) -> Rc<Timing> {
        if inst.origin.is_none() && inst.operands.len() > 1 {
            return Rc::new(self.compute(inst));
        }
        let key = (inst.origin, inst.opcode.id, FxBuildHasher.hash_one(&inst.operands));
        self.known.borrow_mut().entry(key).or_insert_with(|| Rc::new(self.compute(inst))).clone()
    }

    fn compute(&self, inst: &Inst) -> Timing {
        let (meaning, rules) = (self.rules.meaning(inst), self.rules);
        let formula = |at: usize| meaning.value(&self.formulas.0[at]).clamp(0, LONGEST) as u32;
        let value = |key: Key| formula(key as usize);
        let flight = |id: EventId| {
            let (event, EventModel { queue, at, scale }) = (&rules.events[id], self.events[id]);
            Flight {
                event: id,
                counter: event.counter,
                capacity: rules.counters[event.counter].capacity,
                queue,
                in_order: event.queue.is_some(),
                latency: (f64::from(formula(at)) * scale).round().min(LONGEST as f64) as u32,
                transfer: formula(at + 1),
            }
        };
        let (issue, result, unit) = (value(Key::Issue), value(Key::Result), value(Key::Unit).min(2) as u8);
        let is_branch = inst.is(Trait::Branch);
        let mut counts = meaning.waits();
        if inst.is(Trait::Call) {
            // The callee starts by waiting for these, and its own cost is reckoned with nothing in flight.
            let outlives = |counter| rules.events.iter().any(|it| it.counter == counter && it.outlives_calls);
            counts.extend(rules.events.iter().filter(|it| !outlives(it.counter)).map(|it| (it.counter, 0)).unique());
        }
        Timing {
            issue,
            result,
            unit,
            busy: if unit == 0 { 0 } else { value(Key::Busy) },
            drains_alu: value(Key::DrainsAlu) != 0,
            drains_all: value(Key::DrainsAll) != 0,
            jump: if is_branch { value(Key::Jump) } else { 0 },
            taken: if is_branch { value(Key::Taken).clamp(1, 99) as u8 } else { 50 },
            only_waits: rules.wait_form(inst).is_some(),
            counts,
            flights: meaning.raises().iter().map(flight).collect(),
            reads: inst.reads().collect(),
            writes: inst.writes().filter(|_| result > issue).collect(),
        }
    }
}
