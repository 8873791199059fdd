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
//! A proof is tried at several depths (`depth`, `attempts`), as formulas cost time and make differences hard to put into
//! words. First, loads that AFTER issues a trip ahead are put back (`rotation`), and branches that it has simplified are
//! simplified in BEFORE too (`branches`).
//!
//! Effects are not followed from one region to another, and two different unknown operations are never equal. Where
//! a difference rests on either, the verdict is `unknown`.

mod alias;
mod attempts;
mod branches;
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
mod threads;
mod unread;

pub use data::{differing_data, miscounted_bytes};
pub use findings::{Assignment, Difference, Validation};
pub use lanes::{LaneSet, Lanes};
pub use legality::has_too_many_scalars;
pub use options::Options;
pub use order::may_share_bounds_check;
pub use waitless_ir::spec::Pass;

use crate::{Machine, Verdict};
use attempts::{validate_by_depths, validate_threads};
use faults::may_add_hazards;
use findings::Findings;
use rayon::prelude::*;
use waitless_ir::{Function, Module, Rules, Spec};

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
        _ => own.doubted(
            after.line,
            "this is not proved for 64 lanes, and nothing tells the size of a wave; give it with --mattr",
        ),
    }
}

fn validate_for_target(before: &Function, after: &Function, rules: &Rules, options: &Options) -> Validation {
    if let Some(settled) = branches::settled(before, after, rules) {
        return validate_settled(before, &settled, after, rules, options);
    } else if [before, after].iter().all(|it| it.has_virtual_registers && it.has_left_ssa) {
        return validate_threads(before, after, rules, options);
    }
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
    if exposes || options.new_hazards && may_add_hazards([before, after], rules, &options.check) {
        return proof.doubted(after.line, "it issues loads a trip ahead, and is not proved free of hazards");
    }
    proof
}

/// Compares AFTER with a BEFORE whose branches are `settled`. That may have hazards of its own, which excuse nothing.
fn validate_settled(
    before: &Function,
    settled: &Function,
    after: &Function,
    rules: &Rules,
    options: &Options,
) -> Validation {
    let mut proof = validate_by_depths(settled, after, rules, &Options { new_hazards: false, ..options.clone() });
    let as_read = |index: usize| before.insts.iter().position(|it| it.origin == settled.insts[index].origin);
    proof.pairs = proof.pairs.iter().filter_map(|&(old, new)| Some((as_read(old)?, new))).collect();
    let has_hazards = || {
        let is_final = options.pass.is_none() || before.blocks[0].label.is_none();
        let checks = faults::binding_checks(before, rules, options);
        is_final && keep::exposed(&Machine::new(before, rules), &Machine::new(after, rules)).is_some()
            || checks.is_some_and(|checks| may_add_hazards([before, after], rules, &checks))
    };
    if proof.verdict == Verdict::Safe && has_hazards() {
        let reason = "its branches are simpler, and it is not proved free of hazards; if the hazard passes are yet to run, \
            give --pass si-pre-emit-peephole";
        return proof.doubted(after.line, reason);
    }
    proof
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
