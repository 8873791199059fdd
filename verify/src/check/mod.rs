//! Puts the analyses together, and turns what they find into a verdict.

pub(crate) mod advice;
pub(crate) mod analyse;
pub(crate) mod certified;
pub mod counters;
mod feasible;
pub(crate) mod flat;
pub(crate) mod hazard;
pub mod invariants;
pub mod lds;
pub mod machine;
pub mod races;
pub(crate) mod readings;
pub(crate) mod report;
pub mod sequences;
pub mod witness;

use self::analyse::{analyse, with_lds};
use self::counters::{Counters, Token};
use self::flat::with_flat_assumption;
use self::hazard::{Cause, Doubt, Found, Hazard, MOST_LISTED, Options};
use self::machine::Machine;
use self::readings::Reading;
use self::report::{Finding, Report, Verdict};
use self::sequences::Sequences;
use crate::certify::Hold;
use itertools::Itertools;
use std::cmp::Reverse;
use waitless_ir::spec::{Builtin, CounterId, RuleFamily};
use waitless_ir::{Class, Destination, Exit, Function, Inst, Remark, Rules, Trait};

const CALLS: &str = "code outside the input that it calls keeps LLVM's calling convention: that code waits at its start and before \
it returns, and no hazard of wait states reaches into it or out of it";
const CALLERS: &str = "no hazard of wait states reaches from a caller outside the input into it, or back";
const POINTERS: &str = "a call through a pointer leads to the start of a function";
const UNUSED_VIRTUAL: &str = "its virtual registers, which carry no value, get registers that nothing else uses";

/// How much a hazard asks for, to pick the worst of those that one instruction meets under one rule.
fn demand(hazard: &Hazard, rules: &Rules) -> (CounterId, u8) {
    match hazard.cause {
        Cause::Pending(track) | Cause::Owed(_, track) => track.own.weakest_wait(rules),
        Cause::Sequence(_, missing) => (CounterId::new(0), u8::MAX - missing),
    }
}

/// The results that may be pending where control runs off the end of the code, each with its block.
pub(crate) fn left_pending(machine: &Machine, options: &Options) -> Vec<(usize, Token)> {
    let blocks = &machine.function.blocks;
    if blocks.iter().all(|it| it.exit != Exit::Open) {
        return Vec::new();
    }
    let (counters, mut found) = (Counters::new(machine, options), Vec::new());
    for (block, tokens) in counters.invariants(machine).into_iter().enumerate() {
        let Some(mut tokens) = tokens.filter(|_| blocks[block].exit == Exit::Open) else { continue };
        blocks[block].insts.clone().for_each(|index| counters.pass(&mut tokens, machine, index));
        let holds_registers =
            |it: &Token| !matches!(it.subject, Hold::Ordering { .. }) && !it.track.is_saturated(machine.rules);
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

/// Proves a function safe, or finds witnesses that it is not. [`races::check_workgroup`] adds the races between its waves.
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
    let Found { mut hazards, mut unknowns, mut assumptions, mut certified } = with_lds(&machine, options, |facts| {
        feasible::refine(&machine, options, facts, |it, options| analyse(it, options, options.certify))
    });
    unknowns.extend(function.unsupported.iter().cloned());
    hazards.retain(|it| !readings::is_left_to_callers(it, function));
    if let Some(reading) = reading.filter(|it| it.homes.is_some()) {
        hazards.retain(|it| reading.owns(it));
        for hazard in &mut hazards {
            if hazard.producer.into_iter().chain([hazard.consumer]).any(|at| reading.home(at).is_guessed) {
                hazard.doubt.get_or_insert_with(|| Doubt::Other("a call through a pointer may lead there".into()));
            }
        }
    } else {
        let left = left_pending(&machine, options).into_iter().unique_by(|&(block, _)| block);
        unknowns.extend(left.map(|it| describe_left(function, it)));
    }
    if !machine.is_allocated() && options.families.iter().any(|&it| it != RuleFamily::Ordering) {
        let reason =
            "the function has virtual registers, and register hazards exist only after their allocation".into();
        unknowns.push(Remark { line: function.line, reason });
    }
    if machine.is_allocated() && options.families.contains(&RuleFamily::WaitStates) {
        let is_unexpanded = |inst: &&Inst| inst.is(Trait::Pseudo) && rules.meaning(inst).is(Class::Unexpanded);
        let reason = "a later pass expands this into moves whose wait states are not known yet";
        let first = function.insts.iter().find(is_unexpanded);
        unknowns.extend(first.map(|inst| Remark { line: inst.line, reason: reason.into() }));
    }
    assumptions.splice(0..0, function.assumptions.iter().cloned());
    assumptions.extend((function.has_virtual_registers && machine.is_allocated()).then(|| UNUSED_VIRTUAL.into()));
    let leaves_input = |inst: &Inst| inst.is(Trait::Call) && !matches!(inst.destination, Some(Destination::Inside(_)));
    assumptions.extend(function.insts.iter().any(leaves_input).then(|| CALLS.into()));
    let has_pointer = function.insts.iter().any(|inst| inst.is(Trait::Call) && inst.destination.is_none());
    assumptions.extend(has_pointer.then(|| POINTERS.into()));
    assumptions.extend((machine.is_callable() && !function.is_private).then(|| CALLERS.into()));
    hazards.sort_by_key(|it| (it.consumer, it.rule, it.doubt.is_some(), demand(it, rules), Reverse(it.producer)));
    hazards.dedup_by_key(|it| (it.consumer, it.rule, demand(it, rules).0));
    let (mut findings, mut warnings, mut omitted) = (Vec::new(), Vec::new(), 0);
    let (mut sequences, mut races) = (None, races::Races::default());
    // What is in doubt comes last, and is only counted if its rule has filled the list by then.
    hazards.sort_by_key(|it| it.doubt.is_some());
    for mut hazard in hazards {
        let (is_error, line) = (hazard.is_error(rules), function.insts[hazard.consumer].line);
        let list = if is_error { &mut findings } else { &mut warnings };
        let name = &rules.rules[hazard.rule].name;
        let new_sequences = || Sequences::new(&machine, options);
        let doubt = match hazard.doubt.clone() {
            _ if list.iter().filter(|it: &&Finding| it.rule == *name).count() == MOST_LISTED => {
                omitted += 1;
                continue;
            }
            Some(doubt) => doubt.to_string(),
            None if witness::confirm(&machine, sequences.get_or_insert_with(new_sequences), &mut hazard) => {
                list.push(Finding::new(&machine, &hazard));
                continue;
            }
            None => "the simulator does not confirm it".into(),
        };
        // A read that may meet a later write is a matter of races, of which a verdict says how much is known.
        if let Some(read) = hazard.producer.filter(|_| rules.rules[hazard.rule].builtin == Some(Builtin::LdsReuse)) {
            races.leave_open(
                [function.insts[read].line, line],
                format!("a read may be in flight at the barrier: {doubt}"),
            );
            continue;
        }
        let after = hazard.producer.map_or(String::new(), |it| format!(" after line {}", function.insts[it].line));
        unknowns.extend(is_error.then(|| Remark { line, reason: format!("{name} may be broken{after}: {doubt}") }));
    }
    if options.keeps_obligations {
        let uncertified = findings.iter().filter(|_| certified.invariants);
        let notes =
            uncertified.map(|it| Remark { line: it.line, reason: it.message.clone() }).chain(unknowns.iter().cloned());
        certified.obligations.extend(notes.map(crate::certify::Query::unmet));
    }
    let (name, verdict) = (function.name.clone(), Verdict::Unknown);
    Report { name, verdict, findings, warnings, omitted, unknowns, assumptions, certified, races }
}
