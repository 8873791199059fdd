//! Proves that one function, AFTER, refines another, BEFORE, with no hint about what has changed.
//!
//! The two control-flow graphs are paired into regions of straight-line code (`regions`), and both programs run
//! through each symbolically (`state`, `execute`). What an observer could see becomes an *effect* (`effect`), and each
//! effect of AFTER gets a partner in BEFORE (`partners`). AFTER refines BEFORE if
//!
//! - partners have equal addresses, data, lanes and modes (`compare`), and equal cache policies;
//! - no two effects that may alias, or of which one orders memory, have changed places (`order`, `alias`);
//! - every order that BEFORE's fences and atomics demand still holds (`fences`, `obligations`);
//! - it keeps what any change must (`pairing`, `kept`), and has no hazard that BEFORE lacks (`faults`);
//! - it names only registers that its instructions and its descriptor allow (`legality`).
//!
//! By induction on the effects, partners then see the same memory and return the same values.
//!
//! A proof is tried at several depths (`depth`), as formulas cost time and make differences hard to put into words.
//!
//! Effects are not followed from one region to another, and two different unknown operations are never equal. Where
//! a difference rests on either, the verdict is `unknown`.

mod alias;
mod claims;
mod compare;
mod cuts;
mod data;
mod depth;
mod effect;
mod entry;
mod execute;
mod faults;
mod fences;
mod findings;
mod flags;
mod forms;
pub mod keep;
mod kept;
mod lanes;
mod legality;
mod lockstep;
mod narrowing;
mod obligations;
mod observe;
mod options;
mod order;
mod pairing;
mod partners;
mod regions;
mod rotation;
mod state;
mod term;

pub use data::{differing_data, miscounted_bytes};
pub use findings::{Assignment, Difference, Validation};
pub use lanes::{LaneSet, Lanes};
pub use legality::has_too_many_scalars;
pub use options::Options;
pub use order::may_share_bounds_check;
pub use waitless_ir::spec::Pass;

use crate::{Machine, Verdict};
use depth::{CONSTANT_ARGUMENTS, Depth, LAUNCHED_LANES};
use findings::Findings;
use itertools::Itertools;
use partners::Choice;
use rayon::prelude::*;
use waitless_ir::{Class, Entry, Function, Inst, Mark, Module, Reg, Remark, Rules, Spec};

/// Proves that `after` refines `before`, or shows how they differ. `rules` are those of their target.
pub fn validate(before: &Function, after: &Function, rules: &Rules, options: &Options) -> Validation {
    let own = validate_for_target(before, after, rules, options);
    let open = if after.is_wave_size_open { after } else { before };
    let variants = open.variants(rules).unwrap_or_default();
    let wider = variants.iter().find(|it| it.function.target.wave_size() != open.target.wave_size());
    let Some(wider) = wider.filter(|_| own.verdict == Verdict::Safe) else { return own };
    let [before, after] =
        [before, after].map(|it| Function { is_wave_size_open: false, ..it.retargeted(&wider.function.target) });
    match validate_for_target(&before, &after, &wider.rules, options).verdict {
        Verdict::Safe => own,
        _ => {
            let reason =
                "this is not proved for 64 lanes, and nothing tells the size of a wave; give it with --mattr".into();
            Validation { verdict: Verdict::Unknown, unknowns: vec![Remark { line: after.line, reason }], ..own }
        }
    }
}

fn validate_for_target(before: &Function, after: &Function, rules: &Rules, options: &Options) -> Validation {
    let Some(unrotated) = options.pass.is_none().then(|| rotation::unrotated(after, rules, &options.check)).flatten()
    else {
        return validate_by_depths(before, after, rules, options);
    };
    // BEFORE may have the same loads a trip ahead. Hazards are those of AFTER as it stands.
    let proof = validate_by_depths(before, &unrotated, rules, &Options { new_hazards: false, ..options.clone() });
    if proof.verdict != Verdict::Safe {
        return Some(validate_by_depths(before, after, rules, options))
            .filter(|it| it.verdict == Verdict::Safe)
            .unwrap_or(proof);
    }
    let exposes = keep::exposed(&Machine::new(before, rules), &Machine::new(after, rules)).is_some();
    let has_hazards = || {
        let [old, new] = [before, after].map(|it| crate::check(it, rules, &options.check));
        let [known, found] = [&old, &new].map(|it| it.warnings.iter().map(|warning| &warning.rule).counts());
        new.verdict != Verdict::Safe || found.iter().any(|(rule, count)| known.get(rule) < Some(count))
    };
    if exposes || options.new_hazards && has_hazards() {
        let unknowns = vec![Remark {
            line: after.line,
            reason: "it issues loads a trip ahead, and is not proved free of hazards".into(),
        }];
        return Validation { verdict: Verdict::Unknown, unknowns, ..proof };
    }
    proof
}

fn validate_by_depths(before: &Function, after: &Function, rules: &Rules, options: &Options) -> Validation {
    let mut failed = Vec::new();
    for depth in Depth::order([before, after], rules) {
        match validate_at(before, after, rules, options, depth) {
            proof if proof.verdict == Verdict::Safe => return proof,
            failure => failed.push((depth, failure)),
        }
    }
    // A difference that the formulas explain away is none. Where they leave it open, the names may still show it.
    let has_no_difference = |it: &Validation| {
        it.findings.iter().all(|it| !it.rule.ends_with("-differs") && !it.rule.starts_with("effect-"))
            && it.unknowns.iter().all(|it| !it.reason.contains(compare::MAY_DIFFER))
    };
    let (_, plainest) =
        failed.into_iter().min_by_key(|(depth, it)| (!has_no_difference(it), *depth)).expect("a depth is tried");
    plainest
}

fn validate_at(before: &Function, after: &Function, rules: &Rules, options: &Options, depth: Depth) -> Validation {
    let best = match depth {
        Depth::Names => best_attempt(before, after, rules, options),
        _ => attempt(before, after, rules, options, (Choice::First, depth)),
    };
    // LLVM's structured control flow reads a copy only in lanes that were active at it. Code that sets EXEC itself may not.
    let sets_exec = |inst: &Inst| {
        !rules.meaning(inst).is(Class::StructuresControl) && inst.writes().any(|it| it.overlaps(Reg::EXEC))
    };
    if best.verdict == Verdict::Safe
        && after.has_virtual_registers
        && after.insts.iter().any(sets_exec)
        && attempt(before, after, rules, options, (Choice::MaskedCopies, depth)).verdict != Verdict::Safe
    {
        let reason = "this is the same only if a copy also fills the lanes that EXEC has switched off".into();
        return Validation { verdict: Verdict::Unknown, unknowns: vec![Remark { line: after.line, reason }], ..best };
    }
    best
}

/// Tries each way of choosing partners that may lead to a proof.
fn best_attempt(before: &Function, after: &Function, rules: &Rules, options: &Options) -> Validation {
    let first = attempt(before, after, rules, options, (Choice::First, Depth::Names));
    if first.findings.is_empty() {
        return first;
    }
    let has = |class| before.insts.iter().any(|inst| rules.meaning(inst).is(class));
    let others = [(Choice::LastCacheOperation, Class::CacheControl), (Choice::AnySegment, Class::FlatToLds)];
    let others = others.into_iter().filter(|&(_, class)| has(class));
    let mut others = others.map(|(choice, _)| attempt(before, after, rules, options, (choice, Depth::Names)));
    if let Some(proof) = others.find(|it| it.verdict == Verdict::Safe) {
        return proof;
    }
    match attempt(before, after, rules, options, (Choice::PlainRepeats, Depth::Names)) {
        plain if plain.verdict == Verdict::Safe => {
            let reason = "this is the same only if two loads of one address see one value, and nothing says that they are not atomic";
            let unknowns = vec![Remark { line: first.findings[0].line, reason: reason.into() }];
            Validation { verdict: Verdict::Unknown, unknowns, ..plain }
        }
        _ => first,
    }
}

fn attempt(before: &Function, after: &Function, rules: &Rules, options: &Options, way: (Choice, Depth)) -> Validation {
    let mut outcome = Findings::default();
    outcome.unknowns.extend(after.unsupported.iter().cloned());
    for remark in
        before.unsupported.iter().filter(|remark| after.unsupported.iter().all(|it| it.reason != remark.reason))
    {
        outcome.undecided(after.line, format!("line {} of BEFORE: {}", remark.line, remark.reason));
    }
    let functions = [before, after];
    let is_mir = functions.map(|it| it.blocks.first().map(|block| block.label.is_some()));
    if is_mir[0] != is_mir[1] || is_mir[0].is_none() {
        outcome.undecided(after.line, "both must have a body, and both be MIR or both assembly");
    } else if before.target != after.target {
        outcome.undecided(after.line, format!("BEFORE is for {} and AFTER for {}", before.target, after.target));
    } else if (before.entry == Entry::Callable) != (after.entry == Entry::Callable) {
        outcome.undecided(after.line, "one of the two is an entry point, and the other is called");
    } else if !functions.iter().flat_map(|it| &it.insts).any(|inst| inst.marked(Mark::Opaque)) {
        if let Some(regions) = lockstep::regions(functions, rules, &mut outcome) {
            lockstep::compare(functions, &regions, rules, options, way, &mut outcome);
            // The obligations rest on the partners, which a difference may have upset.
            if outcome.differences.is_empty() {
                obligations::Obligations { before, after, rules, options, outcome: &mut outcome }.run(&regions);
            }
        }
        legality::check_operands(functions, rules, &mut outcome);
        flags::check_undefined(functions, &mut outcome);
        legality::check_descriptors(functions, rules, &mut outcome);
    }
    (way.1 > Depth::Names && before.arguments().is_some()).then(|| outcome.assume(CONSTANT_ARGUMENTS));
    (way.1 == Depth::LaunchedLanes).then(|| outcome.assume(LAUNCHED_LANES));
    after.assumptions.iter().for_each(|it| outcome.assume(it));
    options.check.granted().for_each(|it| outcome.assume(it));
    Validation::new(&after.name, outcome)
}

/// Validates each function of `after` against the one of `before` with its name. A lone pair needs no common name.
///
/// # Errors
/// If the spec has no rules for a function's target.
pub fn validate_modules(
    before: &Module,
    after: &Module,
    spec: &Spec,
    options: &Options,
) -> waitless_ir::Result<Vec<Validation>> {
    let is_lone = before.functions.len() == 1 && after.functions.len() == 1;
    let mut left: Vec<&Function> = before.functions.iter().collect();
    let mut partner =
        |function: &Function| left.iter().position(|it| is_lone || it.name == function.name).map(|at| left.remove(at));
    let pairs: Vec<_> = after.functions.iter().map(|it| (partner(it), it)).collect();
    let one = |(before, after): (Option<&Function>, &Function)| {
        let mut outcome = Findings::default();
        outcome.undecided(after.line, "BEFORE has no function of this name");
        match before {
            Some(before) => Ok(validate(before, after, &*spec.rules(&after.target)?, options)),
            None => Ok(Validation::new(&after.name, outcome)),
        }
    };
    let mut all = pairs.into_par_iter().map(one).collect::<waitless_ir::Result<Vec<_>>>()?;
    let comparisons = [differing_data, miscounted_bytes, data::hidden_bits];
    if let Some(remark) = comparisons.iter().find_map(|compare| compare(before, after)) {
        for validation in &mut all {
            validation.unknowns.push(remark.clone());
            validation.verdict = validation.verdict.max(Verdict::Unknown);
        }
    }
    all.extend(left.into_iter().map(|lost| {
        let difference =
            Difference::new("effect-lost", "AFTER has no function of this name".into(), &[lost.line], &[1]);
        Validation::new(&lost.name, Findings { differences: vec![difference], ..Findings::default() })
    }));
    Ok(all)
}
