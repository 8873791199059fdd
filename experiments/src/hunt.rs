//! Hunts for faults of a compiler with random programs.
//!
//! A round takes one target and the next plots of its rules in turn, so that every case of every rule gets its share.
//! Each plot is mixed with other instructions and spread over random control flow. The compiler's passes have to make
//! that safe, and whatever the checker then finds is grouped by rule and by the kind of its path. The first program of
//! each group is reduced. A round depends on the seed and its number alone, so rounds can run anywhere, in any order.

use crate::generate::program::{self, Line, Program};
use crate::generate::samples::{Op, Samples};
use crate::generate::{self, Plot};
use crate::llc::Llc;
use crate::reduce::{Fault, Reducer};
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::time::Duration;
use waitless_ir::{Error, Result, Spec, Target, Trait};
use waitless_verify::{Finding, Options};

/// The version of [`Record`].
pub const FORMAT: u32 = 1;
/// How many functions one run of the compiler gets.
const FUNCTIONS: usize = 200;

/// Findings of one rule on one kind of path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// The rule.
    pub rule: String,
    /// The kind of path from the producer to the consumer: `straight`, `branch` or `loop`.
    pub path: String,
    /// The targets on which it was seen.
    pub targets: BTreeSet<String>,
    /// How many programs showed it.
    pub programs: usize,
    /// The name of its reduced test.
    pub test: String,
    /// How many instructions that holds.
    pub instructions: usize,
    /// The round that this test is from.
    pub round: u64,
}

/// All that a hunt has found. A run that is cut short goes on from here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// [`FORMAT`].
    pub format: u32,
    /// What the rounds depend on: the seed, the compiler and the targets.
    pub setting: String,
    /// The rounds that are done.
    pub rounds: BTreeSet<u64>,
    /// How many programs they have checked.
    pub programs: usize,
    /// The groups, by the name of their test.
    pub groups: BTreeMap<String, Group>,
}

/// What one round has found.
pub struct Round {
    number: u64,
    programs: usize,
    groups: Vec<Group>,
    /// The text of each test that the record did not have yet, by its name.
    pub tests: BTreeMap<String, String>,
}

impl Record {
    /// Adds a round. Of two tests for one group the earlier round's stays, so the order of adding does not matter.
    pub fn add(&mut self, round: &mut Round) {
        self.rounds.insert(round.number);
        self.programs += round.programs;
        for group in round.groups.drain(..) {
            let Some(known) = self.groups.get_mut(&group.test) else {
                self.groups.insert(group.test.clone(), group);
                continue;
            };
            known.programs += group.programs;
            known.targets.extend(group.targets);
            if group.round < known.round {
                (known.round, known.instructions) = (group.round, group.instructions);
            } else {
                round.tests.remove(&group.test);
            }
        }
    }
}

/// A hunt with one compiler.
pub struct Hunt<'h> {
    spec: &'h Spec,
    llc: Llc,
    seed: u64,
    /// Each target, with its plots once a round has needed them.
    targets: Vec<(Target, OnceLock<Vec<Plot>>)>,
}

fn kind_of_path(finding: &Finding) -> &'static str {
    match finding.path.windows(2).any(|runs| runs[1].0 <= runs[0].1) {
        true => "loop",
        false if finding.path.len() > 1 || finding.steps.iter().any(|it| it.reason.contains("path")) => "branch",
        false => "straight",
    }
}

/// A plot's instructions with others between them, in blocks that branch at random.
fn program(plot: &Plot, others: &[&Op], samples: &Samples, random: &mut ChaCha8Rng) -> Option<Program> {
    let mut ops = plot.before.iter().chain(&plot.after).cloned().collect_vec();
    let (has_loop, blocks) = (random.random_ratio(1, 4), random.random_range(0..4u32));
    if has_loop {
        ops.rotate_right(plot.after.len());
    }
    for _ in 0..random.random_range(0..6) {
        let other = match random.random_ratio(1, 3) {
            true => samples.op(&format!("s_nop {}", random.random_range(0..8)))?,
            false => (*others.choose(random)?).clone(),
        };
        ops.insert(random.random_range(0..=ops.len()), other);
    }
    let cuts = (0..blocks).map(|_| random.random_range(0..=ops.len())).sorted().collect_vec();
    let mut lines = Vec::new();
    for (block, (from, to)) in (1..).zip([0].into_iter().chain(cuts).chain([ops.len()]).tuple_windows()) {
        lines.push(Line::Label(block));
        lines.extend(ops[from..to].iter().cloned().map(Line::Op));
        let later = |random: &mut ChaCha8Rng| random.random_range(block + 1..=blocks + 2);
        let (loops, exits) = (has_loop && block > blocks, random.random_range(0..4));
        let taken = if loops { 1 } else { later(random) };
        let branch = (loops || exits & 1 == 1).then(|| format!("S_CBRANCH_SCC0 %bb.{taken}, implicit undef $scc"));
        let jump = (exits & 2 == 2).then(|| later(random)).filter(|&other| other != taken || branch.is_none());
        let falls_to_it = jump.is_none() && taken == block + 1;
        for text in branch.filter(|_| !falls_to_it).into_iter().chain(jump.map(|other| format!("S_BRANCH %bb.{other}")))
        {
            lines.push(Line::Op(samples.op(&text)?));
        }
    }
    lines.extend([Line::Label(blocks + 2), Line::Op(samples.op("s_endpgm")?)]);
    Some(Program { lines, marked: None, needs_convention: true })
}

impl<'h> Hunt<'h> {
    /// A hunt on these targets. The compiler gets its flags from each round.
    pub fn new(spec: &'h Spec, llc: Llc, seed: u64, targets: Vec<Target>) -> Self {
        Hunt { spec, llc, seed, targets: targets.into_iter().map(|target| (target, OnceLock::new())).collect() }
    }

    /// A record of no rounds.
    pub fn record(&self) -> Record {
        let targets = self.targets.iter().map(|it| &it.0).join(" ");
        let setting = format!("seed {}, {}, {targets}", self.seed, self.llc.program.display());
        Record { format: FORMAT, setting, rounds: BTreeSet::new(), programs: 0, groups: BTreeMap::new() }
    }

    /// Runs one round. A group that `record` has from an earlier round is counted, and not reduced again.
    pub fn round(&self, number: u64, record: &Record) -> Result<Round> {
        let (target, plots) = &self.targets[number as usize % self.targets.len()];
        let samples = Samples::new(self.spec, target)?;
        let stays_inside =
            |op: &Op| ![Trait::Branch, Trait::Returns].iter().any(|&it| op.inst.is(it)) && !op.text.contains("%ir.");
        let plots = plots.get_or_init(|| generate::plots(&samples, |_| true));
        let plots = plots.iter().filter(|plot| plot.before.iter().chain(&plot.after).all(stays_inside));
        let by_rule = plots.into_group_map_by(|plot| plot.rule).into_iter().sorted_by_key(|it| it.0).collect_vec();
        let others = samples.ops.iter().filter(|op| stays_inside(op) && generate::is_plain(op)).collect_vec();
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(number);
        let turns = by_rule.iter().cycle().take(FUNCTIONS);
        let programs = turns
            .filter_map(|(_, plots)| program(plots.choose(&mut random)?, &others, &samples, &mut random))
            .collect_vec();
        let names = (0..programs.len()).map(|index| format!("f{index}")).collect_vec();
        let definitions = programs.iter().zip(&names).filter_map(|(program, name)| program.definition(name));
        let functions =
            programs.iter().zip(&names).map(|(program, name)| program.function(name, &[], &samples.rules)).join("");
        let file = tempfile::Builder::new().suffix(".mir").tempfile().map_err(|error| Error::new(error.to_string()))?;
        std::fs::write(&file, program::module(definitions, &functions) + &functions)
            .map_err(|error| Error::new(error.to_string()))?;
        let llc = Llc { flags: generate::llc_arguments(target, &generate::ALL_FAMILIES), ..self.llc.clone() };
        let printed = llc.run(file.path(), &[], &mut Duration::default())?;
        let printed = printed.map_err(|failure| Error::new(format!("in round {number}, on {target}, {failure}")))?;
        let mut options = Options::default();
        options.certify = false;
        let mut reducer = Reducer { reader: samples.reader.clone(), fault: Fault::Compiled(&llc), rule: None, options };
        let findings = reducer.findings(&samples.reader.text("the compiler's output", printed.code)?)?;
        let grouped = findings.into_iter().map(|it| it.0).into_group_map_by(|it| (it.rule.clone(), kind_of_path(it)));
        let mut round = Round { number, programs: programs.len(), groups: Vec::new(), tests: BTreeMap::new() };
        for ((rule, path), findings) in grouped.into_iter().sorted_by(|left, right| left.0.cmp(&right.0)) {
            let (test, targets) = (format!("{}.{path}.mir", generate::word(&rule)), [target.to_string()].into());
            let count = findings.iter().unique_by(|it| &it.function).count();
            let mut group =
                Group { rule, path: path.to_owned(), targets, programs: count, test, instructions: 0, round: number };
            if record.groups.get(&group.test).is_none_or(|known| known.round > number) {
                let index = names.iter().position(|name| *name == findings[0].function).unwrap_or(0);
                reducer.rule = Some(group.rule.clone());
                let reduced = reducer.reduce(&programs[index].file("f", &samples.rules))?;
                group.instructions = reduced.instructions;
                round.tests.insert(group.test.clone(), reduced.test);
            }
            round.groups.push(group);
        }
        Ok(round)
    }
}
