//! The hazards that AFTER has and BEFORE does not. A fault in BEFORE excuses only that very fault.

use super::findings::Findings;
use super::keep::is_spacer;
use super::pairing::Pairing;
use crate::check::analyse::hazards;
use crate::check::readings::{Fault, faults_elsewhere};
use crate::{Finding, Machine, Options, Report, Verdict, check, with_flat_assumption};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::spec::{Level, RuleFamily};
use waitless_ir::{Class, Function, Remark, Rules, Trait};

pub const LATER_PASSES: &str =
    "the passes for waits and hazards that the MIR has yet to go through mend the hazards of its registers";

/// All that may be wrong in a function, at every instruction that it affects.
fn faults(function: &Function, rules: &Rules, options: &Options) -> Vec<Fault> {
    let (function, options) =
        (with_flat_assumption(function, rules, options), Options { every_use: true, ..options.clone() });
    let own = hazards(&Machine::new(&function, rules), &options).hazards;
    own.iter().map(|it| Fault::new(it, rules, |at| at)).chain(faults_elsewhere(&function, rules, &options)).collect()
}

/// Whether MIR has its waits, so that no later pass can be counted on.
pub fn is_finished(function: &Function, rules: &Rules, options: &Options) -> bool {
    let waits = function.insts.iter().filter(|inst| rules.wait_form(inst).is_some()).collect_vec();
    let counters = Options { families: vec![RuleFamily::Counters], lds: false, ..options.clone() };
    let has_padding = function.insts.iter().any(|it| rules.meaning(it).is(Class::Padding));
    Machine::new(function, rules).is_allocated()
        && !waits.iter().any(|inst| inst.is(Trait::Pseudo))
        && (!waits.is_empty() || has_padding)
        && faults(function, rules, &counters).iter().all(|it| it.level != Level::Error)
}

/// The checks under which AFTER may have no hazard that BEFORE lacks, if there are any. Behind a pass of LLVM, later ones
/// may add wait states to MIR, but waits for counters only once.
pub fn binding_checks(before: &Function, rules: &Rules, options: &super::Options) -> Option<Options> {
    let mut checks = options.new_hazards.then(|| options.check.clone())?;
    if let Some(pass) = options.pass.filter(|_| before.blocks[0].label.is_some()) {
        checks.families.retain(|it| *it == RuleFamily::Counters);
        return (pass.follows_waits() && is_finished(before, rules, &checks)).then_some(checks);
    }
    Some(checks)
}

fn is_of_wait_states(rule: &str, rules: &Rules) -> bool {
    rules.rules.iter().any(|it| it.name == rule && it.family == RuleFamily::WaitStates)
}

/// Whether AFTER has a hazard, or more warnings than BEFORE. This needs no partners.
pub fn may_add_hazards([before, after]: [&Function; 2], rules: &Rules, options: &Options) -> bool {
    let mut options = options.clone();
    if before.blocks[0].label.is_some() {
        options.families.retain(|&it| is_checked_in_mir(it));
        // MIR may have yet to be mended, and the search for witnesses of so many hazards is slow.
        if faults(after, rules, &options).iter().any(|it| it.level == Level::Error) {
            return true;
        }
    }
    let [old, new] =
        [(before, &options.uncertified()), (after, &options)].map(|(it, options)| check(it, rules, options));
    let [known, found] = [&old, &new].map(|it| it.warnings.iter().map(|warning| &warning.rule).counts());
    new.verdict != Verdict::Safe || found.iter().any(|(rule, count)| known.get(rule) < Some(count))
}

/// The memory model has a proof of its own.
fn is_checked_in_mir(family: RuleFamily) -> bool {
    family != RuleFamily::Ordering && family != RuleFamily::Races
}

/// What counts against AFTER, and the instructions of BEFORE whose faults are excused.
pub fn new_faults(
    [before, after]: [&Function; 2],
    pairing: &Pairing,
    rules: &Rules,
    options: &Options,
    outcome: &mut Findings,
) -> (Option<Report>, FxHashSet<usize>) {
    let mut options = options.clone();
    if before.blocks[0].label.is_some() {
        options.families.retain(|&it| is_checked_in_mir(it));
        if !is_finished(before, rules, &options) {
            outcome.assume(LATER_PASSES);
            return Default::default();
        }
    }
    let (mut report, found) = (check(after, rules, &options), faults(after, rules, &options));
    if report.verdict == Verdict::Safe && report.warnings.is_empty() {
        return (Some(report), FxHashSet::default());
    }
    let (old_report, old_faults) = (check(before, rules, &options.uncertified()), faults(before, rules, &options));
    let partners = pairing.as_read();
    let moved = |fault: &Fault| {
        let producer = fault.producer.map_or(Some(None), |it| partners.get(&it).copied().map(Some))?;
        Some((fault.rule.clone(), producer, *partners.get(&fault.consumer)?))
    };
    let excused = old_faults.iter().filter_map(|it| Some((moved(it)?, it.missing))).into_grouping_map().max();
    let is_new =
        |it: &&Fault| excused.get(&(it.rule.clone(), it.producer, it.consumer)).is_none_or(|&old| old < it.missing);
    let new = found.iter().filter(is_new).collect_vec();

    // The same hazard may have lain only on paths that cannot run, so BEFORE's report must have it too.
    let lines: FxHashMap<u32, u32> =
        partners.iter().map(|(&this, &that)| (before.insts[this].line, after.insts[that].line)).collect();
    let is_own = |function: &Function, line: u32| function.insts.iter().any(|it| it.line == line);
    let is_twin = |old: u32, line: u32| match lines.get(&old) {
        Some(&moved) => moved == line,
        None => !is_own(after, line) || before.insts.iter().any(|it| it.line == old && is_spacer(it, rules)),
    };
    let has_new_at = |line: u32, rule: &str| {
        new.iter().any(|it| it.rule == rule && (after.insts[it.consumer].line == line || !is_own(after, line)))
    };
    let counts = |it: &Finding, known: &[Finding]| {
        has_new_at(it.line, &it.rule) || !known.iter().any(|old| old.rule == it.rule && is_twin(old.line, it.line))
    };
    let was_violation = report.verdict != Verdict::Safe;
    report.findings.retain(|it| counts(it, &old_report.findings));
    let is_known = |old: u32, line: u32| is_twin(old, line) || (old, line) == (before.line, after.line);
    report.unknowns.retain(|it| !old_report.unknowns.iter().any(|old| is_known(old.line, it.line)));
    for it in report.warnings.iter().filter(|it| counts(it, &old_report.warnings)) {
        report.unknowns.push(Remark { line: it.line, reason: format!("{} is new here: {}", it.rule, it.message) });
    }
    // MIR that lacks wait states may be on its way to the pass that adds them.
    if before.blocks[0].label.is_some() && old_report.findings.iter().any(|it| is_of_wait_states(&it.rule, rules)) {
        for it in report.findings.extract_if(.., |it| is_of_wait_states(&it.rule, rules)) {
            let reason = format!("{} is new here, which is no fault if the hazard passes are yet to run", it.rule);
            report.unknowns.push(Remark { line: it.line, reason });
        }
    }
    let is_grave = |fault: &Fault| was_violation && fault.level == Level::Error;
    if let Some(hidden) = new.iter().find(|it| is_grave(it)).filter(|_| report.findings.is_empty()) {
        let reason = format!("{} may be broken here, where BEFORE keeps it", hidden.rule);
        report.unknowns.push(Remark { line: after.insts[hidden.consumer].line, reason });
    }
    (Some(report), old_faults.iter().filter(|it| is_grave(it)).map(|it| it.consumer).collect())
}
