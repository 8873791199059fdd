//! Puts the analyses together, and turns what they find into a verdict.

use crate::certify::{Certification, Goal};
use crate::counters::{Counters, Subject, Token};
use crate::flat::with_flat_assumption;
use crate::hazard::{Cause, Found, Hazard, Options};
use crate::invariants::FixedPoint;
use crate::machine::Machine;
use crate::readings::{self, Reading};
use crate::report::{Finding, Report, Verdict};
use crate::sequences::Sequences;
use crate::{Fact, certify, feasible, lds, witness};
use itertools::Itertools;
use std::cmp::Reverse;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Destination, Exit, Function, Remark, Rules, Site, Trait};

/// How many breaches of each rule in one function get a witness and are listed.
const MOST_LISTED: usize = 100;

const CALLS: &str = "code outside the input that it calls keeps LLVM's calling convention: that code waits at its start and before \
it returns, and no hazard of wait states reaches into it or out of it";
const CALLERS: &str = "no hazard of wait states reaches from a caller outside the input into it, or back";
const POINTERS: &str = "a call through a pointer leads to the start of a function";
const UNUSED_VIRTUAL: &str = "its virtual registers, which carry no value, get registers that nothing else uses";

/// Runs all analyses but that of LDS, without witnesses. With `certify`, z3 checks the invariants of a function that seems safe.
pub(crate) fn analyse(machine: &Machine, options: &Options, certify: bool) -> Found {
    let (mut found, Machine { function, rules, .. }) = (Found::default(), machine);
    let fixed_point = FixedPoint::new(machine, options, &mut found);
    let has_registers = machine.is_allocated() || options.families.iter().all(|&it| it == RuleFamily::Ordering);
    let seems_safe = has_registers && function.gaps.is_empty() && !found.hazards.iter().any(|it| it.is_error(rules));
    if certify && (seems_safe || options.keeps_obligations) {
        let is_checked = &|rule| options.checks(rule, rules);
        let goal = Goal { function, rules, is_checked, explains: options.keeps_obligations };
        let Certification { rejected_at, obligations } = certify::certify(&goal, &fixed_point.certificate());
        let reason = "the certifier does not confirm the code that ends here; `check --emit-smt` shows its obligations";
        found.unknowns.extend(rejected_at.filter(|_| seems_safe).map(|line| Remark { line, reason: reason.into() }));
        (found.certified.invariants, found.certified.obligations) = (seems_safe && rejected_at.is_none(), obligations);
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

/// How much a hazard asks for, to pick the worst of those that one instruction meets under one rule.
fn demand(hazard: &Hazard, rules: &Rules) -> (u8, u8) {
    match hazard.cause {
        Cause::Pending(track) | Cause::Owed(_, track) => track.own.weakest_wait(rules),
        Cause::Sequence(_, missing) => (0, u8::MAX - missing),
    }
}

/// The results that may be pending where control runs off the end of the code, each with its block.
pub(crate) fn left_pending(machine: &Machine, options: &Options) -> Vec<(usize, Token)> {
    let blocks = &machine.function.blocks;
    if blocks.iter().all(|it| it.exit != Exit::Open) {
        return Vec::new();
    }
    let (counters, mut found) = (Counters::new(machine, options), Vec::new());
    for (block, tokens) in
        counters.invariants(machine).into_iter().enumerate().filter(|it| blocks[it.0].exit == Exit::Open)
    {
        let Some(mut tokens) = tokens else { continue };
        for index in blocks[block].insts.clone() {
            counters.step(&mut tokens, index, machine.site(index), &machine.effects[index], |_, _| true);
        }
        let holds_registers =
            |it: &Token| !matches!(it.subject, Subject::Duty(..)) && !it.track.is_saturated(machine.rules);
        found.extend(tokens.into_iter().filter(holds_registers).map(|token| (block, token)));
    }
    found
}

fn describe_left(function: &Function, (block, token): (usize, Token)) -> Remark {
    let line = function.insts[..function.blocks[block].insts.end].last().map_or(function.line, |it| it.line);
    let first = token.origin.map_or("the caller".into(), |at| format!("line {}", function.insts[at as usize].line));
    let reason =
        format!("control runs off the end of the code, while an operation of {first} may still use its registers");
    Remark { line, reason }
}

/// Proves a function safe, or finds witnesses that it is not.
pub fn check(function: &Function, rules: &Rules, options: &Options) -> Report {
    let function = &*with_flat_assumption(function, rules, options);
    let mut report = check_reading(function, rules, options, None);
    let others = readings::others(function, rules).unwrap_or_else(|error| {
        report.unknowns.push(Remark { line: function.line, reason: error.to_string() });
        Vec::new()
    });
    for reading in &others {
        let other =
            check_reading(&reading.function, reading.rules(rules), &reading.options(rules, options), Some(reading));
        report.absorb(other, &function.target, &reading.function.target);
    }
    report.conclude()
}

fn check_reading(function: &Function, rules: &Rules, options: &Options, reading: Option<&Reading>) -> Report {
    let machine = Machine::new(function, rules);
    let Found { mut hazards, mut unknowns, mut assumptions, certified } = with_lds(&machine, options, |facts| {
        feasible::refine(&machine, options, facts, |it| analyse(it, options, options.certify))
    });
    unknowns.extend(function.gaps.iter().cloned());
    hazards.retain(|it| !readings::is_left_to_callers(it, function));
    if let Some(reading) = reading.filter(|it| it.homes.is_some()) {
        hazards.retain(|it| reading.owns(it));
        for hazard in &mut hazards {
            if hazard.producer.into_iter().chain([hazard.consumer]).any(|at| reading.home(at).is_guessed) {
                hazard.doubt.get_or_insert_with(|| "a call through a pointer may lead there".into());
            }
        }
    } else {
        unknowns.extend(
            left_pending(&machine, options).into_iter().unique_by(|it| it.0).map(|it| describe_left(function, it)),
        );
    }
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
    let leaves_input =
        |inst: &waitless_ir::Inst| inst.is(Trait::Call) && !matches!(inst.destination, Some(Destination::Inside(_)));
    assumptions.extend(function.insts.iter().any(leaves_input).then(|| CALLS.into()));
    let has_pointer = function.insts.iter().any(|inst| inst.is(Trait::Call) && inst.destination.is_none());
    assumptions.extend(has_pointer.then(|| POINTERS.into()));
    assumptions.extend((machine.is_callable() && !function.is_private).then(|| CALLERS.into()));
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
    Report {
        name: function.name.clone(),
        verdict: Verdict::Unknown,
        findings,
        warnings,
        omitted,
        unknowns,
        assumptions,
        certified,
    }
}
