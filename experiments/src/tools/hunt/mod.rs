//! Hunts for faults of a compiler with random programs.
//!
//! A round makes programs of one kind for one target: allocated MIR, SSA MIR, IR, HIP, OpenCL, or mutants of a kernel.
//! The compiler's output is checked, and validated against its input. Programs that fail are reduced first and grouped
//! then, so that a group is named by what its fault needs, and a common fault hides no rare one.

mod allocated;
mod kernel;
mod mutant;
mod record;
mod shrink;
mod source;
mod ssa;
mod stock;

pub use record::{FORMAT, Group, Lane, Record};

use crate::llvm::flags::{ALL_FAMILIES, llc_arguments, target_arguments};
use crate::llvm::lit::word;
use crate::llvm::llc::{Llc, stated_processor};
use crate::tools::generate::samples::{self, Samples};
use crate::tools::reduce::{Fault, Probe, Sighting, Untaken};
use allocated::Material;
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shrink::{Faulty, Outline, Specimen};
use std::collections::HashMap;
use std::sync::OnceLock;
use stock::{Programs, Stock};
use waitless_ir::spec::{Builtin, RuleFamily};
use waitless_ir::{Error, Result, Spec, Target};
use waitless_verify::Options;
use waitless_verify::validate::Pass;

/// The fewest lanes of a hunt, and so the number of shards that always get work.
const LANES: usize = 32;

/// A target, with its material once a round has needed it.
struct Ground<'g> {
    target: Target,
    material: OnceLock<Result<Material<'g>>>,
}

/// What a hunt looks for, and where.
#[derive(Clone, Debug, Default)]
pub struct Quarry {
    /// Needless wait states, in place of faults.
    pub needless: bool,
    /// Only breaches of this rule.
    pub rule: Option<String>,
    /// Only faults that this older compiler does not have.
    pub against: Option<Llc>,
    /// Only in HIP and OpenCL programs.
    pub source: bool,
    /// Only in mutants of these kernels, each a text of IR that names its processor.
    pub kernels: Vec<String>,
}

/// A hunt with one compiler.
pub struct Hunt<'h> {
    spec: &'h Spec,
    llc: Llc,
    seed: u64,
    quarry: Quarry,
    stock: Stock,
    programs: Programs,
    /// Each target, and then its variants with other features.
    grounds: Vec<Vec<Ground<'h>>>,
}

/// One round at work.
struct Round<'r> {
    number: u64,
    probe: Probe<'r>,
    /// The rules that only a program's author can keep, by a fence.
    authors: Vec<String>,
    against: Option<&'r Llc>,
    found: Record,
}

impl Round<'_> {
    /// Looks for each fault in turn, in the programs that have shown none yet.
    fn run<S: Specimen>(&mut self, mut programs: Vec<S>, faults: &[Fault]) -> Result<()> {
        let mut judged = programs.len();
        for &fault in faults {
            self.probe.fault = fault;
            // Before gfx9 a global access is FLAT, so assembly does not show which counters it needs. The pass that
            // adds the waits has been validated on MIR, which does.
            let is_early = self.probe.reader.hint.processor().is_some_and(|it| it.major < 9);
            if fault == Fault::Breach && S::EXTENSION.ends_with("ll") && is_early {
                self.probe.options.families = vec![RuleFamily::WaitStates];
            }
            let verdicts = shrink::judge(&self.probe, &programs.iter().collect_vec())?;
            let mut failed = Vec::new();
            for (program, verdict) in std::mem::take(&mut programs).into_iter().zip(verdicts) {
                match verdict.map(|all| all.into_iter().filter(|it| !self.authors.contains(&it.rule)).collect_vec()) {
                    Ok(none) if none.is_empty() => programs.push(program),
                    Ok(all) => {
                        let sightings = all.into_iter().unique_by(|it| it.rule.clone());
                        failed.extend(sightings.map(|sighting| Faulty { program: program.clone(), sighting }));
                    }
                    Err(Untaken { reason, .. }) => {
                        judged -= 1;
                        *self.found.refused.entry(reason.replace(char::is_numeric, "")).or_default() += 1;
                    }
                }
            }
            self.drop_old_faults(&mut failed)?;
            let mut counts = HashMap::new();
            failed.retain(|Faulty { program, sighting }| {
                let topic = if fault == Fault::Needless { &sighting.mark } else { &sighting.rule };
                let count = counts.entry((topic.clone(), program.outline().shape)).or_insert(0);
                *count += 1;
                *count <= S::MOST_REDUCED
            });
            shrink::shrink(&self.probe, &mut failed)?;
            self.drop_old_faults(&mut failed)?;
            failed.iter().try_for_each(|it| self.note(&it.program, &it.sighting))?;
        }
        self.found.programs.insert(S::KIND.to_owned(), judged);
        Ok(())
    }

    /// Drops the programs in which the older compiler breaks the same rule.
    fn drop_old_faults<S: Specimen>(&self, failed: &mut Vec<Faulty<S>>) -> Result<()> {
        let Some((old, new)) = self.against.zip(self.probe.llc.as_ref()) else { return Ok(()) };
        let probe = Probe { llc: Some(Llc { flags: new.flags.clone(), ..old.clone() }), ..self.probe.clone() };
        let mut verdicts = shrink::judge(&probe, &failed.iter().map(|it| &it.program).collect_vec())?.into_iter();
        failed.retain(|own| !verdicts.next().into_iter().flatten().flatten().any(|it| it.rule == own.sighting.rule));
        Ok(())
    }

    fn note<S: Specimen>(&mut self, program: &S, sighting: &Sighting) -> Result<()> {
        let (Outline { shape, mut kinds }, rule) = (program.outline(), sighting.rule.clone());
        // No rule says what a needless wait is about, so the opcodes around it do.
        if self.probe.fault == Fault::Needless {
            let opcodes = sighting.mark.split('\t').take(1).flat_map(|it| it.split(' ').skip(1));
            kinds = opcodes.map(|it| word(&it.to_lowercase())).collect();
        }
        let words = [word(&rule), shape.to_owned(), kinds.join("+"), S::EXTENSION.to_owned()];
        let group = Group {
            test: words.iter().filter(|it| !it.is_empty()).join("."),
            targets: [sighting.target.processor().name.to_owned()].into(),
            shape: shape.to_owned(),
            instructions: program.instructions(),
            programs: 1,
            round: self.number,
            seconds: 0,
            rule,
        };
        // Among other functions, a program may compile to other code than alone.
        let alone =
            shrink::judge(&self.probe, &[program])?.into_iter().flatten().flatten().find(|it| it.rule == sighting.rule);
        if let Some((text, sighting)) = S::input(&[program], &self.probe).ok().zip(alone) {
            self.found.note(group, self.probe.test(&text, &sighting)?);
        }
        Ok(())
    }
}

impl<'h> Hunt<'h> {
    /// A hunt on these targets. The compiler gets its flags from each round.
    ///
    /// # Errors
    /// If the spec has no rules for a target.
    pub fn new(spec: &'h Spec, llc: Llc, seed: u64, quarry: Quarry, targets: Vec<Target>) -> Result<Self> {
        let with_variants = |target: Target| {
            let variants = samples::variants(&*spec.rules(&target)?)?.into_iter().map(|(variant, _)| variant);
            Ok([target]
                .into_iter()
                .chain(variants)
                .map(|target| Ground { target, material: OnceLock::new() })
                .collect())
        };
        let grounds = targets.into_iter().map(with_variants).collect::<Result<_>>()?;
        Ok(Hunt { spec, llc, seed, quarry, stock: Stock::new()?, programs: Programs::new()?, grounds })
    }

    /// A record of no rounds. `compiler` is its version.
    pub fn record(&self, compiler: &str) -> Record {
        let targets = self.grounds.iter().map(|it| &it[0].target).join(" ");
        let Quarry { needless, rule, against, source, kernels } = &self.quarry;
        let words = [
            needless.then(|| "needless wait states".to_owned()),
            rule.as_ref().map(|it| format!("rule {}", word(it))),
            against.as_ref().map(|_| "against an older compiler".to_owned()),
            source.then(|| "source programs".to_owned()),
            kernels.first().map(|_| "mutants".to_owned()),
        ];
        let quarry = words.iter().flatten().map(|it| format!(", {it}")).join("");
        Record {
            format: FORMAT,
            setting: format!("seed {}, {compiler}, {targets}{quarry}", self.seed),
            ..Record::default()
        }
    }

    fn material<'g>(&self, ground: &'g Ground<'h>) -> Result<&'g Material<'h>> {
        let make = || Material::new(Samples::new(self.spec, &ground.target)?, &self.stock, self.quarry.rule.as_deref());
        ground.material.get_or_init(make).as_ref().map_err(|error| Error::new(error.to_string()))
    }

    /// The rules that it is to look for and can make no program for, so that it meets them only by chance.
    ///
    /// # Errors
    /// If the spec has no rules for a target.
    pub fn unreached(&self) -> Result<Vec<String>> {
        let (mut wanted, mut reached) = (Vec::new(), Vec::new());
        for ground in self.grounds.iter().flatten() {
            // Making the material takes a while, so only that of a hunt for one rule is made for this.
            if self.quarry.rule.is_none() && ground.material.get().is_none() {
                continue;
            }
            let material = self.material(ground)?;
            let rules = &material.samples.rules;
            for (id, rule) in rules.rules.iter_enumerated().filter(|(_, it)| it.family != RuleFamily::Races) {
                wanted.extend((self.quarry.rule.is_none() && rules.is_error(id)).then_some(&rule.name));
                reached.extend(material.reaches(&rule.name).then_some(&rule.name));
            }
        }
        Ok(wanted
            .into_iter()
            .chain(&self.quarry.rule)
            .filter(|it| !reached.contains(it))
            .sorted()
            .dedup()
            .cloned()
            .collect())
    }

    /// How many lanes there are. Round R belongs to lane R modulo this.
    pub fn lanes(&self) -> u64 {
        LANES.next_multiple_of(self.grounds.len()) as u64
    }

    /// The number of a lane's next round.
    pub fn next(&self, lane: u64, record: &Record) -> u64 {
        lane + self.lanes() * record.lanes.get(&lane).map_or(0, |it| it.rounds)
    }

    /// Runs a lane's next round, and returns what there is to add to the record.
    ///
    /// # Errors
    /// If the compiler cannot be started, or takes none of the programs.
    pub fn round(&self, lane: u64, record: &Record) -> Result<Record> {
        let (number, mut state) = (self.next(lane, record), record.lanes.get(&lane).cloned().unwrap_or_default());
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(number);
        let grounds = &self.grounds[lane as usize % self.grounds.len()];
        let ground = grounds
            .choose(&mut random)
            .filter(|_| random.random() && self.quarry.kernels.is_empty())
            .unwrap_or(&grounds[0]);
        let (target, material) = (&ground.target, self.material(ground)?);
        let (rules, mut options) = (&material.samples.rules, Options::default());
        options.certify = false;
        options.families.retain(|it| *it != RuleFamily::Races);
        let authors = [Builtin::LdsHandover, Builtin::LdsReuse].into_iter().filter_map(|it| rules.builtin(it));
        let authors = authors.map(|rule| rules.rules[rule].name.clone()).collect();
        let probe = Probe { rule: self.quarry.rule.clone(), ..Probe::new(material.samples.reader.clone(), options) };
        let mut round =
            Round { number, probe, authors, against: self.quarry.against.as_ref(), found: Record::default() };
        let compiler = |flags| Some(Llc { flags, ..self.llc.clone() });
        let passes = [Pass::LoadStoreOpt, Pass::MemoryLegalizer, Pass::InsertWaitcnts];
        let pipeline_faults = [&passes.map(|pass| Fault::Miscompile(Some(pass)))[..], &[Fault::Breach]].concat();
        // A program from source names its triple, which has an operating system.
        let without_triple = || target_arguments(target).split_off(1);
        let has_clang = || round.probe.reader.tools.find("clang").is_ok();
        let turn = (state.rounds + lane) % 8;
        match turn {
            _ if !self.quarry.kernels.is_empty() => {
                let own = self.quarry.kernels.iter().filter(|it| stated_processor(it) == Some(target.processor().name));
                let original = own.collect_vec().choose(&mut random).map_or("", |it| it.as_str());
                let has_triple = original.contains("target triple");
                round.probe.llc = compiler(if has_triple { without_triple() } else { target_arguments(target) });
                round.run(mutant::programs(4, original, &self.programs.mutations, &mut random)?, &pipeline_faults)?;
            }
            _ if self.quarry.source || turn == 5 && !self.quarry.needless && has_clang() => {
                round.probe.llc = compiler(without_triple());
                round.run(kernel::programs(16, &self.programs, rules, &mut random)?, &pipeline_faults)?;
            }
            _ if self.quarry.needless => {
                round.probe.options.families = vec![RuleFamily::WaitStates];
                round.probe.llc = compiler(llc_arguments(target, &[RuleFamily::WaitStates]));
                let mut programs = material.programs(200, &mut state.coverage, &mut random);
                programs.retain(|it| !it.waits());
                round.run(programs, &[Fault::Needless])?;
            }
            3 => {
                round.probe.llc = compiler(llc_arguments(target, &[]));
                round.run(ssa::programs(100, &self.stock, rules, &mut random)?, &[Fault::Miscompile(None)])?;
            }
            7 => {
                round.probe.llc = compiler(target_arguments(target));
                round.run(source::programs(16, &self.stock, rules, &mut random)?, &pipeline_faults)?;
            }
            _ => {
                round.probe.llc = compiler(llc_arguments(target, &ALL_FAMILIES));
                let programs = material.programs(200, &mut state.coverage, &mut random);
                round.run(programs, &[Fault::Breach, Fault::Miscompile(None)])?;
            }
        }
        if let Some(reason) =
            round.found.refused.keys().next().filter(|_| round.found.programs.values().all(|&it| it == 0))
        {
            return Err(Error::new(format!("in round {number}, on {target}, no program is taken: {reason}")));
        }
        state.rounds += 1;
        round.found.lanes.insert(lane, state);
        Ok(round.found)
    }
}
