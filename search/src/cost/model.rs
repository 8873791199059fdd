//! The data of the latency model, and the files that hold it.

use crate::cost::measured::Measured;
use crate::cost::sharing::Path;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use strum::VariantNames;
use waitless_ir::spec::{Formula, Text, Version, read_toml};
use waitless_ir::{Error, Function, Result, Rules};

/// The group of the events that no group names.
const OTHER: &str = "other";
/// No single figure is taken to be larger, so that a block's time fits in 32 bits.
pub(super) const LONGEST: i64 = 20_000;

/// The keys of the `[instruction]` table.
#[derive(Clone, Copy, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Key {
    Issue,
    Pause,
    Barrier,
    Slot,
    Alu,
    AluBusy,
    Result,
    Unit,
    Busy,
    DrainsAlu,
    DrainsAll,
    Jump,
    Taken,
}

/// The keys of the `[processor]` table.
#[derive(Clone, Copy, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Limit {
    Simds,
    Waves,
    Vgprs,
    VgprGranule,
    SharesAgprs,
    Sgprs,
    Lds,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: Version,
    trips: Option<u32>,
    waves: Option<u32>,
    #[serde(default)]
    processor: BTreeMap<String, Text>,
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
    cold: Option<Text>,
    path: Option<Path>,
    backlog: Option<Text>,
    memory: Option<bool>,
}

/// Latencies, issue costs and block weights. A wrong figure here may cost speed, but never changes a verdict.
#[derive(Clone)]
pub struct Model {
    processor: BTreeMap<String, Text>,
    instruction: BTreeMap<String, Text>,
    events: BTreeMap<String, Group>,
    trips: Option<u32>,
    usual_trips: u32,
    waves: Option<u32>,
    memory_scale: f64,
    /// What a profile says of each function, by its name.
    measured: Arc<FxHashMap<String, Measured>>,
    compiled: Arc<Mutex<FxHashMap<waitless_ir::Target, Arc<Formulas>>>>,
}

static BUILT_IN: LazyLock<Model> = LazyLock::new(|| {
    let (processor, instruction, events, trips, waves, measured, compiled) = Default::default();
    let empty =
        Model { processor, instruction, events, trips, usual_trips: 1, waves, memory_scale: 1.0, measured, compiled };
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
        replace_keys(&mut self.processor, file.processor, Limit::VARIANTS)?;
        replace_keys(&mut self.instruction, file.instruction, Key::VARIANTS)?;
        for (key, added) in file.events {
            [&added.latency, &added.transfer, &added.cold, &added.backlog]
                .into_iter()
                .flatten()
                .try_for_each(check_figure)?;
            if let Some(names) = &added.names {
                let others = self.events.values_mut().filter_map(|group| group.names.as_mut());
                others.for_each(|listed| listed.retain(|name| names.iter().all(|it| it.as_str() != name.as_str())));
            }
            let old = self.events.remove(&key).unwrap_or_default();
            let group = Group {
                names: added.names.or(old.names),
                latency: added.latency.or(old.latency),
                transfer: added.transfer.or(old.transfer),
                cold: added.cold.or(old.cold),
                path: added.path.or(old.path),
                backlog: added.backlog.or(old.backlog),
                memory: added.memory.or(old.memory),
            };
            if group.names.is_none() || group.latency.is_none() {
                return Err(Error::new(format!("the new group {key:?} needs `names` and `latency`")).in_file(name));
            }
            self.events.insert(key, group);
        }
        self.compiled = Arc::default();
        self.usual_trips = file.trips.map_or(Ok(self.usual_trips), trip_count).map_err(|error| error.in_file(name))?;
        file.waves.into_iter().try_fold(self, Model::with_waves).map_err(|error| error.in_file(name))
    }

    /// Sets how often the header of every loop runs each time that the loop is entered, whatever the code says.
    ///
    /// # Errors
    /// Unless it is from 1 to 1,000,000.
    pub fn with_trips(self, trips: u32) -> Result<Model> {
        Ok(Model { trips: Some(trip_count(trips)?), ..self })
    }

    /// Sets how many waves share a SIMD, whatever a descriptor says.
    ///
    /// # Errors
    /// Unless it is from 1 to 32.
    pub fn with_waves(self, waves: u32) -> Result<Model> {
        match waves {
            1..=32 => Ok(Model { waves: Some(waves), ..self }),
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

    /// How often a loop's header runs each time that the loop is entered, unless the code or a profile says so.
    pub fn trips(&self) -> u32 {
        self.trips.unwrap_or(self.usual_trips)
    }

    /// How many waves share a SIMD, unless the function's descriptor says so.
    pub fn waves(&self) -> u32 {
        self.waves.unwrap_or(1)
    }

    /// Whether the user has set the trips of every loop.
    pub(super) fn has_trips(&self) -> bool {
        self.trips.is_some()
    }

    /// Whether the user has set the waves of every function.
    pub(super) fn has_waves(&self) -> bool {
        self.waves.is_some()
    }

    pub(super) fn measured(&self, function: &Function) -> Option<&Measured> {
        self.measured.get(&function.name).filter(|it| it.runs.len() == function.blocks.len())
    }

    pub(super) fn measure(&mut self, function: &Function, measured: Measured) {
        Arc::make_mut(&mut self.measured).insert(function.name.clone(), measured);
    }

    /// The group of an event, by its place among the groups of [`Formulas`], and the factor on its latency.
    pub(super) fn group_of(&self, event: &str) -> (usize, f64) {
        let is_named = |group: &Group| group.names.iter().flatten().any(|name| name.as_str() == event);
        let at =
            self.events.values().position(is_named).or(self.events.keys().position(|key| key == OTHER)).unwrap_or(0);
        let is_memory = self.events.values().nth(at).is_some_and(|group| group.memory != Some(false));
        (at, if is_memory { self.memory_scale } else { 1.0 })
    }

    pub(super) fn formulas(&self, rules: &Rules) -> Result<Arc<Formulas>> {
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(formulas) = compiled.get(&rules.target) {
            return Ok(formulas.clone());
        }
        let mut names = self.events.values().flat_map(|group| group.names.iter().flatten());
        if let Some(name) = names.find(|name| !rules.knows_event(name.as_str())) {
            return Err(name.error(format!("the spec has no event {:?}", name.as_str())));
        }
        let zero = Text::from("0");
        let table = |texts: &BTreeMap<String, Text>, keys: &[&str]| {
            rules.formulas(keys.iter().map(|&key| texts.get(key).unwrap_or(&zero)))
        };
        let group = |group: &Group| {
            let texts = [&group.latency, &group.transfer, &group.cold, &group.backlog];
            let figures = rules.formulas(texts.map(|text| text.as_ref().unwrap_or(&zero)))?;
            Ok(GroupFormulas { figures, path: group.path })
        };
        let formulas = Arc::new(Formulas {
            processor: table(&self.processor, Limit::VARIANTS)?,
            instruction: table(&self.instruction, Key::VARIANTS)?,
            groups: self.events.values().map(group).collect::<Result<_>>()?,
        });
        Ok(compiled.entry(rules.target.clone()).or_insert(formulas).clone())
    }
}

fn check_figure(text: &Text) -> Result<()> {
    match text.as_str().parse::<i64>() {
        Ok(figure) if !(0..=LONGEST).contains(&figure) => Err(text.error(format!("a figure is from 0 to {LONGEST}"))),
        _ => text.expr().map(drop),
    }
}

fn trip_count(trips: u32) -> Result<u32> {
    match trips {
        1..=1_000_000 => Ok(trips),
        _ => Err(Error::new(format!("a trip count is from 1 to 1000000, not {trips}"))),
    }
}

fn replace_keys(table: &mut BTreeMap<String, Text>, added: BTreeMap<String, Text>, keys: &[&str]) -> Result<()> {
    for (key, text) in added {
        if !keys.contains(&key.as_str()) {
            return Err(text.error(format!("unknown key {key:?}; the keys are {}", keys.join(", "))));
        }
        check_figure(&text)?;
        table.insert(key, text);
    }
    Ok(())
}

/// The model, compiled for one target.
pub(super) struct Formulas {
    /// One for each [`Limit`].
    pub processor: Vec<Formula>,
    /// One for each [`Key`].
    pub instruction: Vec<Formula>,
    pub groups: Vec<GroupFormulas>,
}

/// The figures of a group of events, in the order of [`GroupFormulas::figures`].
#[derive(Clone, Copy)]
pub(super) enum Figure {
    Latency,
    Transfer,
    Cold,
    Backlog,
}

pub(super) struct GroupFormulas {
    /// One for each [`Figure`].
    pub figures: Vec<Formula>,
    pub path: Option<Path>,
}
