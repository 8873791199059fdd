//! What a hunt has done and found.
//!
//! A hunt runs in *lanes*. Each has one target, and is steered only by its own earlier rounds. All that is kept of a
//! group is a sum, a union or a minimum. So lanes can run on any machines and in any order, and give the same record.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use waitless_ir::{Error, Processor, Result};

/// The version of [`Record`].
pub const FORMAT: u32 = 2;

/// Faults whose reduced programs break one rule, with the same shape and the same kinds of instruction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// The rule, or the kind of difference that `validate` finds.
    pub rule: String,
    /// What the reduced program still needs of control flow.
    pub shape: String,
    /// The processors on which it was seen.
    pub targets: BTreeSet<String>,
    /// How many programs were reduced to it.
    pub programs: usize,
    /// The name of its test.
    pub test: String,
    /// How many instructions that holds.
    pub instructions: usize,
    /// The round that the test is from.
    pub round: u64,
    /// After how many seconds of the hunt there first was a test this short.
    pub seconds: u64,
}

/// For each rule and shape, how many programs were made for it, and how many did break the rule before llc saw them.
pub type Coverage = BTreeMap<String, BTreeMap<String, [u32; 2]>>;

/// How far one lane has got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lane {
    /// How many of its rounds are done.
    pub rounds: u64,
    /// What they have covered.
    pub coverage: Coverage,
}

/// All that some rounds have done. A run that is cut short goes on from here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// [`FORMAT`].
    pub format: u32,
    /// What the rounds depend on: the seed, the compiler's version and the targets.
    pub setting: String,
    /// A digest of each other thing that they depend on, by its name. Earlier releases kept none.
    #[serde(default)]
    pub digests: BTreeMap<String, String>,
    /// How long the runs have taken, added over all shards.
    pub seconds: u64,
    /// How many programs of each kind were judged.
    pub programs: BTreeMap<String, usize>,
    /// How many were not, by what the compiler or the reader said.
    pub refused: BTreeMap<String, usize>,
    /// The groups, by the name of their test.
    pub groups: BTreeMap<String, Group>,
    /// The text of each test.
    pub tests: BTreeMap<String, String>,
    /// The lanes that have started.
    pub lanes: BTreeMap<u64, Lane>,
}

impl Record {
    /// Adds one reduced program. The shortest test of a group stays, and of those the earliest.
    pub(super) fn note(&mut self, group: Group, text: String) {
        let Some(known) = self.groups.get_mut(&group.test) else {
            self.tests.insert(group.test.clone(), text);
            self.groups.insert(group.test.clone(), group);
            return;
        };
        known.programs += group.programs;
        known.targets.extend(group.targets);
        (_, known.seconds) = (known.instructions, known.seconds).min((group.instructions, group.seconds));
        if (group.instructions, group.round) < (known.instructions, known.round) {
            (known.instructions, known.round) = (group.instructions, group.round);
            self.tests.insert(group.test, text);
        }
    }

    /// Adds later rounds, or those of other lanes.
    pub fn add(&mut self, mut other: Record) {
        for (own, more) in [(&mut self.programs, other.programs), (&mut self.refused, other.refused)] {
            more.into_iter().for_each(|(name, count)| *own.entry(name).or_default() += count);
        }
        for (name, group) in other.groups {
            self.note(group, other.tests.remove(&name).unwrap_or_default());
        }
        self.lanes.extend(other.lanes);
    }

    /// What tells another hunt from this one, if anything does.
    pub fn difference(&self, other: &Record) -> Option<String> {
        if self.setting != other.setting {
            return Some(format!("{}; {}", self.setting, other.setting));
        }
        let differs = |name: &&String| other.digests.get(*name).is_some_and(|it| *it != self.digests[*name]);
        self.digests.keys().find(differs).map(|name| format!("the {name} is not the same"))
    }

    /// Whether it has done every round that another record of the same hunt has.
    pub fn covers(&self, other: &Record) -> bool {
        other.lanes.iter().all(|(number, lane)| self.lanes.get(number).is_some_and(|own| own.rounds >= lane.rounds))
    }

    /// The processors that its setting names.
    pub fn processors(&self) -> Vec<&'static Processor> {
        let targets = self.setting.rsplit(", ").find(|part| part.starts_with("gfx")).unwrap_or_default();
        targets.split(' ').filter_map(|target| Processor::named(target.split(':').next()?).ok()).collect()
    }

    /// The record of one hunt, from those of its shards.
    ///
    /// # Errors
    /// If they are of different hunts, or two have run the same lane.
    pub fn merged(shards: Vec<Record>) -> Result<Record> {
        let setting = shards.first().map(|it| it.setting.clone()).unwrap_or_default();
        let mut all = Record { format: FORMAT, setting, ..Record::default() };
        for shard in shards {
            if let Some(difference) = all.difference(&shard) {
                return Err(Error::new(format!("the shards are of two hunts: {difference}")));
            }
            if shard.lanes.keys().any(|lane| all.lanes.contains_key(lane)) {
                return Err(Error::new("two shards hold the same rounds; each needs its own K of the same N"));
            }
            all.seconds += shard.seconds;
            all.digests.extend(shard.digests.clone());
            all.add(shard);
        }
        Ok(all)
    }

    /// The figures and groups, without the tests and the state of the lanes.
    pub fn summary(&self) -> serde_json::Value {
        let rules = self.lanes.values().flat_map(|lane| &lane.coverage);
        let cells =
            rules.flat_map(|(rule, shapes)| shapes.iter().map(move |(shape, counts)| ((rule, shape), counts[1])));
        let count =
            |least| cells.clone().filter_map(|(cell, covered)| (covered >= least).then_some(cell)).unique().count();
        serde_json::json!({
            "format": self.format, "setting": self.setting, "seconds": self.seconds,
            "rounds": self.lanes.values().map(|lane| lane.rounds).sum::<u64>(),
            "programs": self.programs, "refused": self.refused,
            "rules_and_shapes": { "tried": count(0), "covered": count(1) },
            "groups": self.groups.values().collect::<Vec<_>>(),
        })
    }
}
