//! The attempts at a proof, at each depth and with each choice of partners, and the verdict that they add up to.

use super::depth::{CONSTANT_ARGUMENTS, Depth, LAUNCHED_LANES};
use super::findings::{Findings, Validation};
use super::options::Options;
use super::partners::Choice;
use super::threads::STRUCTURED;
use super::{compare, flags, legality, lockstep, obligations};
use crate::Verdict;
use waitless_ir::spec::Pass;
use waitless_ir::{Class, Entry, Function, Inst, Mark, Reg, Rules};

/// Compares MIR that has left SSA form. Only the coalescer is proved by running it for a single lane, but any
/// difference has to show there too.
pub fn validate_threads(before: &Function, after: &Function, rules: &Rules, options: &Options) -> Validation {
    let by_threads = || attempt(before, after, rules, options, (Choice::First, Depth::Threads));
    let first = (options.pass == Some(Pass::Coalescer)).then(by_threads);
    if let Some(proof) = first.as_ref().filter(|it| it.verdict == Verdict::Safe) {
        return proof.clone();
    }
    let exact = validate_by_depths(before, after, rules, options);
    if exact.verdict == Verdict::Safe || exact.verdict == Verdict::Violation && !has_difference(&exact) {
        return exact;
    }
    let mut threads = first.unwrap_or_else(by_threads);
    match threads.verdict {
        Verdict::Safe => {
            threads.assumptions.retain(|it| it != STRUCTURED);
            let reason = "this is the same only if no lane reads what a virtual VGPR got while it was switched off; \
                --pass register-coalescer assumes that";
            threads.doubted(after.line, reason)
        }
        Verdict::Unknown if exact.verdict == Verdict::Violation || options.pass == Some(Pass::Coalescer) => threads,
        _ => exact,
    }
}

/// Whether values or effects differ, or may.
fn has_difference(validation: &Validation) -> bool {
    validation.findings.iter().any(|it| it.rule.ends_with("-differs") || it.rule.starts_with("effect-"))
        || validation.unknowns.iter().any(|it| it.reason.contains(compare::MAY_DIFFER))
}

/// Tries each depth, and reports the failure that says most.
pub fn validate_by_depths(before: &Function, after: &Function, rules: &Rules, options: &Options) -> Validation {
    let mut failed = Vec::new();
    for depth in Depth::order([before, after], rules) {
        match validate_at(before, after, rules, options, depth) {
            proof if proof.verdict == Verdict::Safe => return proof,
            failure => failed.push((depth, failure)),
        }
    }
    // A difference that the formulas explain away is none. Where they leave it open, the names may still show it,
    // but not in the arguments of an operation that has a formula.
    failed.sort_by_key(|(depth, it)| (has_difference(it), *depth));
    let mut failed = failed.into_iter();
    let (depth, plainest) = failed.next().expect("a depth is tried");
    let open = failed.map(|(_, it)| it).find(|it| depth == Depth::Names && it.verdict == Verdict::Unknown);
    let Some(open) = open.filter(|_| has_difference(&plainest)) else { return plainest };
    let stands = || attempt(before, after, rules, options, (Choice::DoubtedNames, depth)).verdict == Verdict::Violation;
    if plainest.verdict == Verdict::Violation && stands() { plainest } else { open }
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
        return best
            .doubted(after.line, "this is the same only if a copy also fills the lanes that EXEC has switched off");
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
            plain.doubted(first.findings[0].line, reason)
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
    (way.1 == Depth::Threads).then(|| outcome.assume(STRUCTURED));
    (way.1 == Depth::LaunchedLanes).then(|| outcome.assume(LAUNCHED_LANES));
    after.assumptions.iter().for_each(|it| outcome.assume(it));
    options.check.granted().for_each(|it| outcome.assume(it));
    Validation::new(&after.name, outcome)
}
