//! Finds names that are unknown or misspelt, rules that can never apply, and loads that no event covers.

use super::compile::Compiler;
use super::entries::Step;
use super::file::{File, Rule};
use super::ids::{RuleId, Test};
use super::resolve::resolve;
use super::rules::Rules;
use crate::error::quote;
use crate::opcode::Mnemonic;
use crate::{Error, Opcode, Processor, Result, TargetHint, Trait};
use itertools::Itertools;
use std::sync::Arc;

/// A file that defines a class, never uses it, and spells it almost as a known one, has meant to replace that one.
pub(super) fn misspelt_class(known: &File, added: &File, text: &str) -> Result<()> {
    let code = text.lines().flat_map(|line| line.split('#').next());
    let uses = code.flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && it != '_')).counts();
    for (name, definition) in &added.classes {
        let is_near = |other: &&String| {
            strsim::damerau_levenshtein(&name.to_lowercase(), other)
                <= (name.len() / 4).clamp(usize::from(name.len() > 2), 2)
        };
        let is_idle = !known.classes.contains_key(name) && uses.get(name.as_str()) == Some(&1);
        if let Some(meant) = known.classes.keys().filter(|_| is_idle).find(is_near) {
            let cause = format!("nothing uses class {}; to replace `{meant}`, spell it so", quote(name));
            return Err(definition.error(cause));
        }
    }
    Ok(())
}

/// Compiles the formulas, and checks that those in capitals are of opcodes.
fn formulas(file: &File, rules: &Rules) -> Result<()> {
    let stems: rustc_hash::FxHashSet<&str> = Opcode::all().map(|opcode| opcode.stem).collect();
    for (name, text) in &file.values {
        rules.computation(&text.expr()?).map_err(|cause| text.error(cause))?;
        if name.starts_with(char::is_uppercase) && !stems.contains(name.as_str()) {
            return Err(text.error(format!("unknown opcode {}", quote(name))));
        }
    }
    rules.lds.iter().try_for_each(|access| rules.extent(access).map(drop))
}

/// Compiles all of `file` for every family, and checks that each of the named rules can apply somewhere.
/// Given the `built_in` spec, it also checks that every load raises an event that holds its result, as it does there.
pub(super) fn lint(file: &Arc<File>, names: &[String], built_in: Option<&Arc<File>>) -> Result<()> {
    let mut dead: Vec<(&Rule, &str)> = (file.rule.iter())
        .filter(|rule| names.iter().any(|name| name == rule.name.as_str()))
        .map(|rule| (rule, "its `on` holds for no target"))
        .collect();
    let family = |processor: &&'static Processor| {
        let target = TargetHint::of(processor).target().ok()?;
        Compiler::new(file.clone(), &target, true).ok().map(|compiler| compiler.family)
    };
    for processor in Processor::all().iter().unique_by(family) {
        let rules = resolve(file, &TargetHint::of(processor).target()?, true)?;
        formulas(file, &rules)?;
        if let Some(built_in) = built_in {
            loads(&rules, &resolve(built_in, &rules.target, true)?, processor)?;
        }
        let mut opcodes = None;
        dead.retain_mut(|(rule, reason)| {
            let Some(index) = rules.rules.position(|it| it.name == rule.name.as_str()) else { return true };
            let opcodes = opcodes.get_or_insert_with(|| opcodes_of(processor));
            why_dead(&rules, index, opcodes).map(|why| *reason = why).is_some()
        });
    }
    match dead.first() {
        Some((rule, reason)) => Err(rule.name.error(format!("rule `{}` is dead: {reason}", rule.name.as_str()))),
        None => Ok(()),
    }
}

/// The opcodes that code for a processor can hold.
pub(crate) fn opcodes_of(processor: &Processor) -> Vec<&'static Opcode> {
    let accepted = Mnemonic::all().filter(|mnemonic| processor.takes(mnemonic));
    let encoded = accepted.flat_map(|mnemonic| &mnemonic.forms).map(|form| form.opcode);
    encoded.chain(Opcode::all().filter(|opcode| opcode.is(Trait::Pseudo))).collect()
}

fn can_pass(opcode: &Opcode, test: Test, rules: &Rules) -> bool {
    rules.tests[test].for_opcode(opcode, &mut Vec::new()).constant() != Some(0)
}

/// Checks that whatever arrives late has an event on each counter that may bring it, and that a copy is known as one.
fn loads(rules: &Rules, built_in: &Rules, processor: &Processor) -> Result<()> {
    let counters = |opcode: &Opcode, rules: &Rules| {
        let holding = rules.events.iter().filter(|it| it.results.is_some() && can_pass(opcode, it.is, rules));
        holding.map(|it| it.counter).unique().count()
    };
    let copies = |opcode: &Opcode, rules: &Rules| {
        rules.lds.iter().any(|it| it.copy && it.touches && can_pass(opcode, it.is, rules))
    };
    for opcode in opcodes_of(processor).into_iter().filter(|it| !it.is(Trait::Pseudo)) {
        let fault = if counters(opcode, rules) < counters(opcode, built_in).max(opcode.loads_registers().into()) {
            "lacks an event whose `results` hold what it loads"
        } else if copies(opcode, built_in) && !copies(opcode, rules) {
            "copies between memory and LDS, but has no `[[lds]]` entry with `copy`"
        } else {
            continue;
        };
        return Err(Error::new(format!("on {}, {} {fault}", processor.name, opcode.name)));
    }
    Ok(())
}

fn why_dead(rules: &Rules, rule: RuleId, opcodes: &[&'static Opcode]) -> Option<&'static str> {
    let may_hold = |test: Test| opcodes.iter().any(|opcode| can_pass(opcode, test, rules));
    let may_be = |step: &Step| may_hold(step.is) || may_hold(step.or_is);
    let is_positive = |test: Test| rules.tests[test].constant().is_none_or(|needs| needs > 0);
    let sequences = rules.sequences.iter().filter(|it| it.rule == rule).map(|sequence| {
        if !sequence.steps.iter().all(may_be) {
            Some("no instruction can be its producer")
        } else if !may_be(&sequence.consumer) {
            Some("no instruction can be its consumer")
        } else {
            let needs_distance = sequence.steps.iter().filter_map(|step| step.needs).all(is_positive);
            (!needs_distance).then_some("it needs no distance")
        }
    });
    let orderings = rules.orderings.iter().filter(|it| it.rule == rule).map(|ordering| {
        let applies = !ordering.events.is_empty() && may_hold(ordering.pending) && may_hold(ordering.before);
        (!applies).then_some("no event can be `pending`, or no instruction be its `before`")
    });
    let reasons: Option<Vec<&str>> = sequences.chain(orderings).collect();
    let is_builtin = rules.rules[rule].builtin.is_some();
    reasons.filter(|_| !is_builtin).map(|reasons| reasons.first().copied().unwrap_or("no case holds for any target"))
}
