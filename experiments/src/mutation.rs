//! Weakens safe kernels one instruction at a time, and holds each verdict against a second opinion.
//!
//! A *wait* mutant has one counter wait deleted, or one count raised by one. If it is called safe, the simulator runs
//! it on random paths with the slowest completions. An *ordering* mutant of MIR lacks one wait or cache operation.

use crate::kernels::{FORMAT, Kernel, kernels};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::path::Path;
use waitless_ir::spec::{Level, RuleFamily};
use waitless_ir::{Field, Function, Inst, Result, Rules, Site, Spec};
use waitless_verify::needless::{Needless, apply, needless};
use waitless_verify::{Options, Verdict, check, simulate};

/// How many wait mutants each function of each file gives at most.
const PER_FUNCTION: usize = 12;
const PATHS: usize = 8;
const PATH_LENGTH: usize = 20_000;

/// The mutants of one kind in one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Row {
    pub file: String,
    /// `wait` or `ordering`.
    pub kind: String,
    pub mutants: usize,
    /// Those with a witness that the simulator has replayed.
    pub violations: usize,
    pub unknown: usize,
    /// Of wait mutants, those that the simulator does not fail either; of ordering mutants, those that `--needless` lists.
    pub harmless: usize,
    /// Wait mutants whose hazards all lie on paths that z3 rules out, which a random path may take nonetheless.
    pub ruled_out: usize,
    /// Ordering mutants that only a lone fence, or nothing, asked for.
    pub fence_only: usize,
    /// The lines of those that are called safe, and that the second opinion says are not.
    pub missed: Vec<u32>,
}

/// The rows of all files.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Results {
    pub format: u32,
    pub rows: Vec<Row>,
}

fn mutant(function: &Function, index: usize, replacement: Option<Inst>) -> Function {
    apply(function, &[Needless { index, replacement, reason: String::new() }])
}

fn wait_mutants(function: &Function, rules: &Rules, row: &mut Row) {
    let mut changes: Vec<(usize, Option<Inst>)> = Vec::new();
    for (index, inst) in function.insts.iter().enumerate() {
        let Some(form) = rules.wait_form(inst) else { continue };
        let counts = rules.counts(Site::alone(inst));
        changes.push((index, None));
        for at in 0..counts.len() {
            let (mut raised, mut counts) = (inst.clone(), counts.clone());
            counts[at].1 += 1;
            raised.set_imm(Field::Simm16, form.encode(&counts));
            changes.push((index, Some(raised)));
        }
    }
    let mut rng = ChaCha8Rng::seed_from_u64(changes.len() as u64);
    for (index, replacement) in changes.choose_multiple(&mut rng, PER_FUNCTION).cloned().collect::<Vec<_>>() {
        let mutant = mutant(function, index, replacement);
        // The simulator runs under the same assumption as the proof.
        let assumed = waitless_verify::with_flat_assumption(&mutant, rules, &Options::default());
        let has_hazards = || {
            let found = waitless_verify::hazards(&waitless_verify::Machine::new(&assumed, rules), &Options::default());
            found.hazards.iter().any(|it| it.is_error(rules))
        };
        let mut fails = |_| {
            let faults = simulate::random_faults(
                &assumed,
                rules,
                &simulate::random_path(&assumed, PATH_LENGTH, &mut rng),
                &mut rng,
            );
            faults.iter().any(|fault| rules.rules[usize::from(fault.0)].level == Level::Error)
        };
        row.mutants += 1;
        match check(&mutant, rules, &Options::default()).verdict {
            Verdict::Violation => row.violations += 1,
            Verdict::Unknown => row.unknown += 1,
            Verdict::Safe if has_hazards() => row.ruled_out += 1,
            Verdict::Safe if (0..PATHS).any(&mut fails) => row.missed.push(function.insts[index].line),
            Verdict::Safe => row.harmless += 1,
        }
    }
}

/// Whether the waits and cache operations around `index` stand directly beside an atomic access or before a barrier.
fn serves_atomic_or_barrier(function: &Function, rules: &Rules, index: usize) -> bool {
    let block = &function.blocks[function.block_of(index)].insts;
    let is_sequence = |at: &usize| {
        let inst = &function.insts[*at];
        waitless_verify::needless::is_filler(inst, rules)
            || inst.is(waitless_ir::Trait::Meta)
            || rules.holds(rules.classes.cache_control, Site::alone(inst))
    };
    let (before, after) =
        ((block.start..index).rfind(|at| !is_sequence(at)), (index..block.end).find(|at| !is_sequence(at)));
    let ordering = |at: usize| function.insts[at].memory.as_ref().map(|it| it.ordering);
    use waitless_ir::Ordering::{AcqRel, Acquire, Release, SeqCst};
    matches!(before.and_then(ordering), Some(Acquire | AcqRel | SeqCst))
        || matches!(after.and_then(ordering), Some(Release | AcqRel | SeqCst))
        || after.is_some_and(|at| rules.holds(rules.classes.barrier_arrive, Site::new(function, at)))
}

fn ordering_mutants(function: &Function, rules: &Rules, row: &mut Row) {
    let is_removable = |inst: &Inst| {
        let counts = rules.counts(Site::alone(inst));
        let counts_accesses =
            rules.events.iter().any(|event| event.is_access && counts.iter().any(|it| it.0 == event.counter));
        rules.wait_form(inst).is_some() && counts_accesses
            || rules.holds(rules.classes.cache_control, Site::alone(inst))
    };
    let candidates: Vec<usize> = (0..function.insts.len())
        .filter(|&at| is_removable(&function.insts[at]) && serves_atomic_or_barrier(function, rules, at))
        .collect();
    let listed = if candidates.is_empty() { Vec::new() } else { needless(function, rules, &Options::default()) };
    let mut options = Options::default();
    options.families = vec![RuleFamily::Ordering];
    for index in candidates {
        let mutant = mutant(function, index, None);
        let next_to_atomic = || {
            let block = &function.insts[function.blocks[function.block_of(index)].insts.clone()];
            let near = |inst: &&Inst| inst.line.abs_diff(function.insts[index].line) <= 8;
            block
                .iter()
                .filter(near)
                .any(|inst| inst.memory.as_ref().is_some_and(|it| it.ordering > waitless_ir::Ordering::Monotonic))
        };
        row.mutants += 1;
        match check(&mutant, rules, &options).verdict {
            Verdict::Violation => row.violations += 1,
            Verdict::Unknown => row.unknown += 1,
            Verdict::Safe if listed.iter().any(|it| it.index == index && it.replacement.is_none()) => row.harmless += 1,
            Verdict::Safe if !next_to_atomic() => row.fence_only += 1,
            Verdict::Safe => row.missed.push(function.insts[index].line),
        }
    }
}

/// Mutates the kernels of a directory.
pub fn run(directory: &Path, spec: &Spec) -> Result<Results> {
    type Mutate = fn(&Function, &Rules, &mut Row);
    let kinds: [(&str, &str, Mutate); 3] =
        [("s", "wait", wait_mutants), ("final.mir", "wait", wait_mutants), ("final.mir", "ordering", ordering_mutants)];
    let row = |kernel: &Kernel, (ending, kind, mutate): (&str, &str, Mutate)| {
        let module = kernel.read(spec, ending)?;
        let mut row = Row { file: module.source.name.clone(), kind: kind.into(), ..Row::default() };
        for function in &module.functions {
            let rules = spec.rules(&function.target)?;
            if check(function, &rules, &Options::default()).verdict == Verdict::Safe {
                mutate(function, &rules, &mut row);
            }
        }
        Ok(row)
    };
    let mut rows = kernels(directory)?
        .par_iter()
        .flat_map_iter(|kernel| kinds.map(|kind| row(kernel, kind)))
        .collect::<Result<Vec<Row>>>()?;
    rows.retain(|row| row.mutants > 0);
    Ok(Results { format: FORMAT, rows })
}
