//! What each rewrite contributes, whether `opt` finds LLVM's waits again once they are all made 0, and its merges.

use crate::kernels::{FORMAT, Kernel, kernels};
use crate::optimality::{Subject, cycles, summary};
use crate::share::Share;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;
use waitless_ir::{Error, Field, Module, Result, Site, Spec, Tools, Trait};
use waitless_search::{Family, Model, Rewrite, Settings, optimise};
use waitless_verify::Options;

/// The effort of the ablation, which searches each kernel many times.
const EFFORT: u32 = 1;

/// One kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// Its name.
    pub kernel: String,
    /// Modelled cycles over those of LLVM's code, for each variant.
    pub ratios: BTreeMap<String, f64>,
    /// Why it has no result.
    pub failure: Option<String>,
}

/// The rows, and their sums.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    /// The version of this format.
    pub format: u32,
    /// For each variant: the geometric mean of its ratios, and how many kernels gain 10% or more, and how many lose.
    pub ratios: BTreeMap<String, (f64, usize, usize)>,
    /// The kernels.
    pub rows: Vec<Row>,
}

/// Measures each kernel of a directory. `measure` gives its ratios, or none if it does not count.
pub(crate) fn each(
    directory: &Path,
    share: &Share,
    measure: impl Fn(&Kernel) -> Result<BTreeMap<String, f64>> + Sync,
) -> Result<Results> {
    let row = |kernel: &Kernel| {
        let found = measure(kernel);
        let failure = found.as_ref().err().map(ToString::to_string);
        Row { kernel: kernel.name.clone(), ratios: found.unwrap_or_default(), failure }
    };
    let mut rows: Vec<Row> = share.map(&kernels(directory)?, |kernel| Ok(row(kernel)))?;
    rows.retain(|row| !row.ratios.is_empty() || row.failure.is_some());
    Ok(Results { format: FORMAT, ratios: summary(rows.iter().map(|row| &row.ratios)), rows })
}

/// The searches that are compared: all rewrites, one family, two, all but one rewrite, and a list scheduler.
fn variants() -> Vec<(String, Settings)> {
    let mut all = Settings::default();
    all.effort = EFFORT;
    let mut greedy = all.clone();
    greedy.is_greedy = true;
    let families =
        (1..=2).flat_map(|count| [Family::Waits, Family::Motion, Family::Merges].into_iter().combinations(count));
    let some = families.map(|it| (format!("only {}", it.iter().join(" and ")), all.clone().only(&it)));
    // After allocation, merges have one rewrite, so leaving that out is among the above.
    let optional = Rewrite::all().filter(|it| it.family().is_some_and(|family| family != Family::Merges));
    let without = optional.map(|rewrite| (format!("without {rewrite}"), all.clone().without(rewrite)));
    [("all".to_owned(), all.clone()), ("greedy".to_owned(), greedy)].into_iter().chain(some).chain(without).collect()
}

/// Optimises each kernel with all rewrites, with one family or two, without each rewrite, and greedily. The output of
/// the first is also scored with other memory latencies and numbers of waves.
///
/// # Errors
/// If the directory holds no kernels.
pub fn run(directory: &Path, spec: &Spec, share: &Share) -> Result<Results> {
    let (variants, model) = (variants(), Model::default());
    let scaled =
        [0.25, 0.5, 2.0, 4.0].map(|it| (format!("all, latencies times {it}"), model.clone().with_memory_scale(it)));
    let shared = [2, 4, 8].map(|waves| (format!("all, {waves} waves"), model.clone().with_waves(waves)));
    let models: Vec<_> = scaled.into_iter().chain(shared).map(|(name, it)| it.map(|it| (name, it))).try_collect()?;
    each(directory, share, |kernel| {
        let (subject, mut ratios) = (Subject::new(kernel, spec)?, BTreeMap::new());
        // Each output is still read back and checked; only z3's second look at the checker's invariants is spared.
        let (reader, mut options) = (kernel.reader(spec)?, subject.options(true));
        options.certify = false;
        for (at, (name, settings)) in variants.iter().enumerate() {
            let found = optimise(&reader, &subject.module, &options, &model, settings);
            let found = found.map_err(|declined| Error::new(declined.to_string()))?;
            let others = models.iter().filter(|_| at == 0).map(|it| (&it.0, &it.1));
            for (name, model) in others.chain([(name, &model)]) {
                let ratio = cycles(found.proved.module(), spec, model)? / cycles(&subject.module, spec, model)?;
                ratios.insert(name.clone(), ratio);
            }
        }
        Ok(ratios)
    })
}

/// The module with every count of its waits at 0.
fn zeroed(subject: &Subject, spec: &Spec) -> Result<Module> {
    let mut functions = subject.module.functions.clone();
    for function in &mut functions {
        let rules = spec.rules(&function.target)?;
        for inst in &mut function.insts {
            if let Some(form) = rules.wait_form(inst) {
                let zeros: Vec<_> = rules.counts(Site::alone(inst)).iter().map(|it| (it.0, 0)).collect();
                inst.set_imm(Field::Simm16, form.encode(&zeros));
            }
        }
    }
    subject.kernel.reader(spec)?.text(&subject.kernel.name, subject.module.print(&functions, spec)?)
}

/// Takes the kernels without a barrier, an atomic or a volatile access, sets their counts to 0, and searches for waits.
///
/// # Errors
/// If the directory holds no kernels.
pub fn recovery(directory: &Path, spec: &Spec, share: &Share) -> Result<Results> {
    each(directory, share, |kernel| {
        let (mut subject, model) = (Subject::new(kernel, spec)?, Model::default());
        for function in &subject.module.functions {
            let (rules, mut sites) = (spec.rules(&function.target)?, function.insts.iter().map(Site::alone));
            let is = |name: &str, site: Site| rules.named_value(name, site).is_some_and(|value| value != 0);
            subject.is_plain &= !sites.any(|site| is("barrier", site) || is("atomic", site));
        }
        if !subject.is_plain {
            return Ok(BTreeMap::new());
        }
        let llvm = cycles(&subject.module, spec, &model)?;
        subject.module = zeroed(&subject, spec)?;
        let output = subject.optimise(spec, true, &Settings::default().only(&[Family::Waits]))?;
        let modules = [("zeroed", &subject.module), ("recovered", output.proved.module())];
        modules.into_iter().map(|(name, module)| Ok((name.to_owned(), cycles(module, spec, &model)? / llvm))).collect()
    })
}

/// Merges the MIR from before si-load-store-opt, and holds the result against that pass's, once llc has finished both.
///
/// `accesses` is the ratio of their numbers of loads and stores, and `cycles` that of their modelled cycles.
///
/// # Errors
/// If the directory holds no kernels.
pub fn merges(directory: &Path, spec: &Spec, tools: &Tools, share: &Share) -> Result<Results> {
    each(directory, share, |kernel| {
        let (reader, model) = (kernel.reader(spec)?, Model::default());
        let [input, llvm] = ["before", "after"].map(|side| kernel.read(spec, &format!("si-load-store-opt.{side}.mir")));
        let found = optimise(&reader, &input?, &Options::default(), &model, &Settings::default());
        let found = found.map_err(|declined| Error::new(declined.to_string()))?;
        let measure = |module: &Module| {
            let mcpu = format!("-mcpu={}", kernel.mcpu);
            let arguments = ["-O3", "-x=mir", "-o=-", "-verify-machineinstrs", "-start-after=si-load-store-opt", &mcpu];
            let mir = crate::repairs::reloadable(module.source.bytes());
            let finished = reader.text(&kernel.name, tools.filter("llc", &arguments.map(String::from), &mir)?)?;
            let insts = module.functions.iter().flat_map(|function| &function.insts);
            let accesses = insts.filter(|inst| inst.is(Trait::Loads) || inst.is(Trait::Stores)).count();
            Ok::<_, Error>([accesses.max(1) as f64, cycles(&finished, spec, &model)?])
        };
        let (ours, theirs) = (measure(found.proved.module())?, measure(&llvm?)?);
        Ok([("accesses", 0), ("cycles", 1)].map(|(name, at)| (name.to_owned(), ours[at] / theirs[at])).into())
    })
}
