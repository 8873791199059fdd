//! The theorems of `waitless prove`.
//!
//! `check` proves one program. These prove what holds for all of them: that the checker's rules are
//! sound, that the fence sequences order what they must, that the rewrite rules are equalities, and that models of
//! LLVM's passes are safe.
//! `docs/proofs.md` lists them.

pub mod memory;
pub mod passes;
pub(crate) mod proof;
mod queue;
pub mod rewrites;
pub(crate) mod terms;
mod transfer;

pub use passes::Fault;
pub use proof::{Counterexample, Job, Theorem};

use itertools::Itertools;
use std::sync::Arc;
use waitless_ir::rewrite::RewriteRule;
use waitless_ir::{Class, Processor, Result, Rules, Spec, TargetHint};

/// The features that move the waves of a workgroup together or apart.
const PLACEMENT_MODES: [&str; 2] = ["tgsplit", "cumode"];

/// What to prove.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The target. Without a processor, the first of each family.
    pub hint: TargetHint,
    /// The mistakes to put back into the models of the passes.
    pub faults: Vec<Fault>,
    /// Whether theorems keep their queries.
    pub keeps_scripts: bool,
    /// The rewrite rules to prove.
    pub rewrites: Vec<RewriteRule>,
}

/// The rules of the requested target, or of one processor of each family.
pub fn targets(spec: &Spec, hint: &TargetHint) -> Result<Vec<Arc<Rules>>> {
    let real = Processor::all().iter().filter(|it| !it.name.contains("generic"));
    let wanted = real.filter(|_| hint.processor().is_none()).chain(hint.processor());
    let ordered = wanted.sorted_by_key(|it| (it.major, it.name));
    let all: Vec<Arc<Rules>> = ordered.map(|it| spec.rules(&TargetHint::of(it).over(hint).target()?)).try_collect()?;
    Ok(all.into_iter().unique_by(|rules| rules.family.clone()).collect())
}

/// A target in each mode that places a workgroup differently.
pub fn modes(spec: &Spec, rules: &Arc<Rules>) -> Result<Vec<Arc<Rules>>> {
    let is_split = |rules: &Rules| rules.constant(Class::SplitWorkgroups);
    let mut modes = vec![rules.clone()];
    for feature in PLACEMENT_MODES {
        let mut hint = rules.target.hint();
        hint.set(feature, true);
        modes.extend(Some(spec.rules(&hint.target()?)?).filter(|other| is_split(other) != is_split(rules)));
    }
    Ok(modes)
}

/// Every theorem of a request.
pub fn jobs<'s>(spec: &'s Spec, request: &Request) -> Result<Vec<Job<'s>>> {
    let setting = Arc::new(memory::Setting::new(request.keeps_scripts));
    let mut jobs = Vec::new();
    let targets = targets(spec, &request.hint)?;
    jobs.extend(targets.iter().take(1).flat_map(|rules| rewrites::jobs(&request.rewrites, rules)));
    for rules in targets {
        jobs.extend(transfer::jobs(&rules));
        jobs.extend(passes::jobs(spec, &rules, &request.faults)?);
        for rules in modes(spec, &rules)? {
            jobs.extend(memory::jobs(&rules, &setting)?);
        }
    }
    jobs.iter_mut().for_each(|job| job.keeps_scripts = request.keeps_scripts);
    Ok(jobs)
}
