//! Puts the analyses together, and turns what they find into a verdict.

use crate::counters::Counters;
use crate::hazard::{Cause, Found, Hazard, Options};
use crate::machine::Machine;
use crate::report::{Finding, Report, Verdict};
use crate::sequences::Sequences;
use crate::{Fact, certify, feasible, lds, witness};
use std::borrow::Cow;
use std::cmp::Reverse;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Function, Mark, Remark, Rules, Site};

/// How many breaches of each rule in one function get a witness and are listed.
const MOST_LISTED: usize = 100;

const CALLS: &str =
    "functions that it calls keep LLVM's calling convention: they wait at their start and before they return";
const UNUSED_VIRTUAL: &str = "its virtual registers, which carry no value, get registers that nothing else uses";
const FLAT_IS_GLOBAL: &str = "its FLAT accesses are not to LDS, as the code waits on vmcnt alone";

/// Runs all analyses but that of LDS, without witnesses. With `certify`, z3 checks the invariants of a function that seems safe.
pub(crate) fn analyse(machine: &Machine, options: &Options, certify: bool) -> Found {
    let mut found = Found::default();
    let (counters, sequences) = (Counters::new(machine, options), Sequences::new(machine, options));
    let (tokens, threats) = (counters.solve(machine, &mut found), sequences.solve(machine, &mut found));
    let function = machine.function;
    if certify && function.gaps.is_empty() && !found.hazards.iter().any(|it| it.is_error(machine.rules)) {
        let proof = certify::counters(machine, &counters, &tokens)
            .and_then(|()| certify::sequences(machine, &sequences, &threats));
        found.unknowns.extend(proof.err().map(|block| Remark {
            line: function.insts.get(function.blocks[block].insts.start).map_or(function.line, |inst| inst.line),
            reason: "z3 does not confirm the invariant of this block".into(),
        }));
    }
    found
}

/// Adds the LDS hazards to what `find` finds with the user's facts.
fn with_lds(machine: &Machine, options: &Options, find: impl FnOnce(&[Fact]) -> Found) -> Found {
    let mut stated = Found::default();
    let facts = lds::facts(machine, options, &mut stated);
    let mut found = find(&facts);
    found.unknowns.extend(stated.unknowns);
    found.assumptions.extend(stated.assumptions);
    lds::hazards(machine, options, &facts, &mut found);
    found
}

/// All that may be wrong in a function, without witnesses or z3's check of the invariants. Paths that cannot run count.
pub fn hazards(machine: &Machine, options: &Options) -> Found {
    with_lds(machine, options, |_| analyse(machine, options, false))
}

/// The function with the assumption that its FLAT accesses are global, where that is open and explains its waits.
pub fn with_flat_assumption<'f>(function: &'f Function, rules: &Rules, options: &Options) -> Cow<'f, Function> {
    let is_open = |inst: &waitless_ir::Inst| rules.holds(rules.classes.flat_may_be_global, Site::alone(inst));
    if !function.insts.iter().any(is_open) {
        return Cow::Borrowed(function);
    }
    let errors = |function, asks_lds: bool| {
        let machine = Machine::new(function, rules);
        let mut found = if asks_lds { hazards(&machine, options) } else { Found::default() };
        if !asks_lds {
            Counters::new(&machine, options).solve(&machine, &mut found);
        }
        found.hazards.iter().filter(|it| it.is_error(rules)).count()
    };
    // Addresses take long to work out, so they are asked only if nothing else tells.
    let Some((asks_lds, strict)) = [false, true].into_iter().map(|it| (it, errors(function, it))).find(|it| it.1 > 0)
    else {
        return Cow::Borrowed(function);
    };
    let mut assumed = function.clone();
    assumed.insts.iter_mut().filter(|inst| is_open(inst)).for_each(|inst| inst.mark(Mark::AssumedGlobal));
    assumed.assumptions.push(FLAT_IS_GLOBAL.into());
    if errors(&assumed, asks_lds) < strict { Cow::Owned(assumed) } else { Cow::Borrowed(function) }
}

/// How much a hazard asks for, to pick the worst of those that one instruction meets under one rule.
fn demand(hazard: &Hazard, rules: &Rules) -> (u8, u8) {
    match hazard.cause {
        Cause::Pending(track) | Cause::Owed(_, track) => track.own.weakest_wait(rules),
        Cause::Sequence(_, missing) => (0, u8::MAX - missing),
    }
}

/// Proves a function safe, or finds witnesses that it is not.
pub fn check(function: &Function, rules: &Rules, options: &Options) -> Report {
    let function = &*with_flat_assumption(function, rules, options);
    let machine = Machine::new(function, rules);
    let Found { mut hazards, mut unknowns, mut assumptions } = with_lds(&machine, options, |facts| {
        feasible::refine(&machine, options, facts, |it| analyse(it, options, options.certify))
    });
    unknowns.extend(function.gaps.iter().cloned());
    if !machine.is_allocated() && options.families.iter().any(|&it| it != RuleFamily::Ordering) {
        let reason =
            "the function has virtual registers, and register hazards exist only after their allocation".into();
        unknowns.push(Remark { line: function.line, reason });
    }
    if machine.is_allocated() && options.families.contains(&RuleFamily::WaitStates) {
        let is_unexpanded = |inst: &&waitless_ir::Inst| {
            inst.is(waitless_ir::Trait::Pseudo) && rules.holds(rules.classes.unexpanded, Site::alone(inst))
        };
        let reason = "a later pass expands this into moves whose wait states are not known yet";
        let first = function.insts.iter().find(is_unexpanded);
        unknowns.extend(first.map(|inst| Remark { line: inst.line, reason: reason.into() }));
    }
    assumptions.splice(0..0, function.assumptions.iter().cloned());
    assumptions.extend((function.has_virtual_registers && machine.is_allocated()).then(|| UNUSED_VIRTUAL.into()));
    assumptions.extend(machine.effects.iter().any(|it| it.calls).then(|| CALLS.into()));
    hazards.sort_by_key(|it| (it.consumer, it.rule, it.doubt.is_some(), demand(it, rules), Reverse(it.producer)));
    hazards.dedup_by_key(|it| (it.consumer, it.rule, demand(it, rules).0));
    let (mut findings, mut warnings, mut omitted) = (Vec::new(), Vec::new(), 0);
    let mut sequences = None;
    for mut hazard in hazards {
        let (is_error, line) = (hazard.is_error(rules), function.insts[hazard.consumer].line);
        let list = if is_error { &mut findings } else { &mut warnings };
        let doubt = match hazard.doubt.clone() {
            Some(doubt) => doubt,
            None if list
                .iter()
                .filter(|it: &&Finding| it.rule == rules.rules[usize::from(hazard.rule)].name)
                .count()
                == MOST_LISTED =>
            {
                omitted += 1;
                continue;
            }
            None if witness::confirm(
                &machine,
                sequences.get_or_insert_with(|| Sequences::new(&machine, options)),
                &mut hazard,
            ) =>
            {
                list.push(Finding::new(&machine, &hazard));
                continue;
            }
            None => "the simulator does not confirm it".into(),
        };
        let after = hazard.producer.map_or(String::new(), |it| format!(" after line {}", function.insts[it].line));
        let reason = format!("{} may be broken{after}: {doubt}", rules.rules[usize::from(hazard.rule)].name);
        unknowns.extend(is_error.then_some(Remark { line, reason }));
    }
    unknowns.sort();
    let verdict = match (findings.is_empty(), unknowns.is_empty()) {
        (false, _) => Verdict::Violation,
        (true, false) => Verdict::Unknown,
        (true, true) => Verdict::Safe,
    };
    Report { name: function.name.clone(), verdict, findings, warnings, omitted, unknowns, assumptions }
}
