//! Tests made from the spec.
//!
//! For each way to break a rule, sample instructions of the right classes are tied together by their registers into a
//! [`scenario::Scenario`], which also says what cures it. A scenario is then laid out across each shape of control
//! flow, with and without its cure. What a test expects of its own rule follows from that construction alone. The
//! checker is asked only about the *other* rules, to prefer the samples that disturb none of them, and a compiler is
//! never asked.

mod assembly;
mod built;
mod case;
mod cause;
pub mod earlier;
mod exact;
mod lit;
mod merges;
pub(crate) mod pattern;
mod pending;
pub(crate) mod program;
pub(crate) mod samples;
mod scenario;
mod sequence;
mod shape;
mod trial;

pub use case::{Case, Demand};
pub use lit::{Checks, Compiler, Failure, Suite};
pub use merges::MERGES;
pub(crate) use merges::spelled;
pub use program::MARK;
pub(crate) use scenario::{Origin, Scenario, is_plain};
pub use sequence::has_cure;

use itertools::Itertools;
use rayon::prelude::*;
use samples::Samples;
use std::collections::HashSet;
use waitless_ir::spec::RuleId;
use waitless_ir::{Error, Processor, Result, Spec, Target, TargetHint};

/// One processor for each set of rules, or the one that the user names.
pub fn targets(spec: &Spec, hint: &TargetHint) -> Result<Vec<Target>> {
    if hint.processor().is_some() {
        return Ok(vec![hint.target()?]);
    }
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    // A generic target comes last, so it stands only for a set of rules that no real processor has.
    for processor in Processor::all().iter().sorted_by_key(|it| it.name.ends_with("generic")) {
        let target = hint.over(&TargetHint::of(processor)).target()?;
        let rules = spec.rules(&target)?;
        let names = rules.rules.iter().map(|it| &it.name).chain(rules.events.iter().map(|it| &it.name));
        found.extend(seen.insert((rules.family.clone(), names.cloned().collect_vec())).then_some(target));
    }
    Ok(found)
}

/// The cases of these rules, or of all if none is named, on these targets and wherever a feature changes them.
pub fn cases(spec: &Spec, targets: &[Target], wanted: &[String]) -> Result<Vec<Case>> {
    let known = spec.list_rules(None)?;
    if let Some(name) = wanted.iter().find(|&name| name != MERGES && !known.iter().any(|it| it.name == *name)) {
        return Err(Error::new(format!("unknown rule `{name}`; `waitless rules` lists them")));
    }
    let each = targets.par_iter().map(|target| with_features(spec, target, wanted));
    Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// The ways to break some of a target's rules. Those that the samples cannot break get instructions built for them.
pub(crate) fn scenarios(samples: &Samples, is_wanted: impl Fn(RuleId) -> bool) -> Vec<Scenario> {
    let of = |samples: &Samples, is_wanted: &dyn Fn(RuleId) -> bool| {
        [sequence::scenarios(samples, is_wanted), pending::scenarios(samples, is_wanted)].concat()
    };
    let mut found = of(samples, &is_wanted);
    let reached: HashSet<RuleId> = found.iter().map(|it| it.rule).collect();
    let is_lacking = |rule| is_wanted(rule) && !reached.contains(&rule);
    let built = built::ops(samples, is_lacking);
    if !built.is_empty() {
        found.extend(of(&Samples { ops: [&samples.ops[..], &built].concat(), ..samples.clone() }, &is_lacking));
    }
    found
}

fn with_features(spec: &Spec, target: &Target, wanted: &[String]) -> Result<Vec<Case>> {
    let base = spec.rules(target)?;
    let (mut cases, mut seen) = (Vec::new(), HashSet::new());
    for (target, changed) in [(target.clone(), None)].into_iter().chain(samples::variants(&base)?) {
        let samples = Samples::new(spec, &target)?;
        let is_wanted = |rule: RuleId| {
            let rule = &samples.rules.rules[rule];
            let is_new = target == base.target || base.rules.iter().all(|it| it.name != rule.name);
            (wanted.is_empty() || wanted.contains(&rule.name)) && (is_new || changed == Some(rule.family))
        };
        let mut scenarios = scenarios(&samples, is_wanted);
        scenarios.retain(|scenario| seen.insert(scenario.outline(&samples)));
        scenarios.sort_by_key(|scenario| scenario.rule);
        for group in scenarios.chunk_by(|left, right| left.rule == right.rule) {
            cases.extend(shape::cases(&samples, group)?);
        }
    }
    Ok(cases)
}
