//! The experiments on `opt` that start from a directory of IR, named `KERNEL.GPU.ll`, and compile it with llc.

use crate::llvm::compile::{Compiled, compile};
use crate::llvm::llc::Llc;
use crate::studies::kernels::{Kernel, at};
use crate::studies::optimality::{cycles, has_only_plain_accesses};
use crate::studies::ratios::{Results, each_of};
use crate::studies::share::Share;
use std::collections::BTreeMap;
use std::path::Path;
use waitless_ir::{Error, Module, Result, Spec, Tools, Trait};
use waitless_search::{Family, Model, Settings, optimise};
use waitless_verify::Options;

/// LLVM's other scheduling strategies.
const STRATEGIES: [&str; 5] = ["max-ilp", "max-memory-clause", "iterative-ilp", "iterative-minreg", "iterative-maxocc"];
/// The flags that switch off LLVM's merging, in IR and in MIR.
const UNMERGED: [&str; 2] = ["-mattr=-load-store-opt", "-amdgpu-load-store-vectorizer=0"];

struct Subject<'a> {
    kernel: &'a Kernel,
    spec: &'a Spec,
    llc: Llc,
}

impl Subject<'_> {
    fn llc(&self, flags: &[&str]) -> Llc {
        Llc { flags: flags.iter().map(|&it| it.to_owned()).collect(), ..self.llc.clone() }
    }

    fn compiled(&self, flags: &[&str]) -> Result<Compiled> {
        compile(
            &self.kernel.path("ll"),
            &self.kernel.name,
            &self.llc(flags),
            &self.kernel.reader(self.spec)?,
            &Options::default(),
        )
    }

    /// llc's assembly as it prints it; none if it fails.
    fn printed(&self, flags: &[&str]) -> Result<Option<Module>> {
        let more = ["-O3".to_owned(), format!("-mcpu={}", self.kernel.mcpu)];
        let printed = self.llc(flags).run(&self.kernel.path("ll"), &more, &mut Default::default())?;
        printed.ok().map(|it| self.kernel.reader(self.spec)?.text(&self.kernel.name, it.code)).transpose()
    }

    /// Compiled code with only what its text says.
    fn bare(&self, compiled: &Compiled) -> Result<Module> {
        self.kernel.reader(self.spec)?.text(&self.kernel.name, compiled.module.source.bytes().to_vec())
    }

    fn optimised(&self, module: &Module, options: &Options, settings: &Settings) -> Result<Module> {
        let found = optimise(&self.kernel.reader(self.spec)?, module, options, &Model::default(), settings);
        Ok(found.map_err(|declined| Error::new(declined.to_string()))?.proved.module().clone())
    }

    fn ratio(&self, module: &Module, compiled: &Compiled) -> Result<f64> {
        Ok(cycles(module, self.spec, &Model::default())? / cycles(&compiled.printed, self.spec, &Model::default())?)
    }
}

type Ratios = Result<BTreeMap<String, f64>>;

fn each(
    directory: &Path,
    spec: &Spec,
    tools: &Tools,
    share: &Share,
    measure: fn(&Subject) -> Ratios,
) -> Result<Results> {
    let llc = Llc { program: tools.find("llc")?, flags: Vec::new(), limit: tools.limit };
    each_of(directory, "ll", share, |kernel| measure(&Subject { kernel, spec, llc: llc.clone() }))
}

/// The cycles of `opt`'s result over those of llc's code, with nothing assumed: `from IR`, and as bare `assembly`.
/// Where llc's code is unsafe, `repaired` is the same ratio for what `opt` starts from. The result from IR is also
/// scored under other models.
///
/// # Errors
/// If the directory holds no IR.
pub fn gains(directory: &Path, spec: &Spec, tools: &Tools, share: &Share) -> Result<Results> {
    each(directory, spec, tools, share, |subject| {
        let (compiled, mut ratios) = (subject.compiled(&[])?, BTreeMap::new());
        for (name, module) in [("from IR", &compiled.module), ("assembly", &subject.bare(&compiled)?)] {
            let output = subject.optimised(module, &Options::default(), &Settings::default())?;
            ratios.insert(name.to_owned(), subject.ratio(&output, &compiled)?);
            let scaled = |scale: f64| Model::default().with_memory_scale(scale);
            let others = [
                ("half latency", scaled(0.5)?),
                ("double latency", scaled(2.0)?),
                ("one wave", Model::default().with_waves(1)?),
            ];
            for (other, model) in others.iter().filter(|_| name == "from IR") {
                let ratio = cycles(&output, subject.spec, model)? / cycles(&compiled.printed, subject.spec, model)?;
                ratios.insert((*other).to_owned(), ratio);
            }
        }
        if !compiled.repaired.is_empty() {
            ratios.insert("repaired".to_owned(), subject.ratio(&compiled.module, &compiled)?);
        }
        Ok(ratios)
    })
}

/// The same ratio from IR at effort 1: with saturation, with the rules applied greedily, without the e-graph, and for
/// llc's code under each of its other scheduling strategies. A strategy that llc fails on counts as no change.
///
/// # Errors
/// If the directory holds no IR.
pub fn strategies(directory: &Path, spec: &Spec, tools: &Tools, share: &Share) -> Result<Results> {
    each(directory, spec, tools, share, |subject| {
        let (compiled, mut ratios, mut options, mut all) =
            (subject.compiled(&[])?, BTreeMap::new(), Options::default(), Settings::default());
        (options.certify, all.effort) = (false, 1);
        let (mut greedy, scheduler) = (all.clone(), all.clone().only(&[Family::Waits, Family::Motion]));
        greedy.saturates = false;
        for (name, settings) in [("saturation", all), ("greedy rules", greedy), ("no e-graph", scheduler)] {
            ratios.insert(
                name.to_owned(),
                subject.ratio(&subject.optimised(&compiled.module, &options, &settings)?, &compiled)?,
            );
        }
        for strategy in STRATEGIES {
            let other = subject.printed(&[&format!("-amdgpu-sched-strategy={strategy}")])?;
            ratios.insert(format!("llc {strategy}"), other.map_or(Ok(1.0), |it| subject.ratio(&it, &compiled))?);
        }
        Ok(ratios)
    })
}

/// How many of LLVM's merges `opt` makes in assembly that llc has compiled without them.
///
/// `recovered` is the number of accesses that `opt` saves over the number that LLVM does, and at most 1. Plain accesses
/// are assumed where the IR has no others. A kernel in which LLVM saves none does not count.
///
/// # Errors
/// If the directory holds no IR.
pub fn unmerged(directory: &Path, spec: &Spec, tools: &Tools, share: &Share) -> Result<Results> {
    each(directory, spec, tools, share, |subject| {
        let accesses = |module: &Module| {
            module
                .functions
                .iter()
                .flat_map(|it| &it.insts)
                .filter(|it| it.is(Trait::Loads) || it.is(Trait::Stores))
                .count() as f64
        };
        let (input, path) = (subject.bare(&subject.compiled(&UNMERGED)?)?, subject.kernel.path("ll"));
        let Some(saved) = subject.printed(&[])?.map(|it| accesses(&input) - accesses(&it)).filter(|&it| it > 0.0)
        else {
            return Ok(BTreeMap::new());
        };
        let (mut options, mut settings) = (Options::default(), Settings::default());
        (options.plain_accesses, settings.effort) =
            (has_only_plain_accesses(&at(&path, std::fs::read_to_string(&path))?), 1);
        let output = subject.optimised(&input, &options, &settings)?;
        Ok([("recovered".to_owned(), ((accesses(&input) - accesses(&output)) / saved).min(1.0))].into())
    })
}
