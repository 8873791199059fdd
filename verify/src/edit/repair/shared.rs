//! One repair for code that several calls or functions run.
//!
//! Each of them has a copy of that code and repairs its own, but the text has only one. So every copy gets all that any
//! of them has got.

use super::edits::lower;
use crate::validate::keep::with_immediate;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::{Field, Function, Inst, Result, Role, Rules, Spec};

/// One of the input's instructions as a repair has left it, with what is added around it.
#[derive(Clone)]
struct Mended {
    before: Vec<Inst>,
    own: Inst,
    after: Vec<Inst>,
}

/// The instructions of a block. What is added behind the last of the input's belongs to that one.
fn mended(insts: &[Inst]) -> Vec<Mended> {
    let mut all: Vec<Mended> = Vec::new();
    for run in insts.split_inclusive(|it| it.origin.is_some()) {
        match run.split_last().filter(|(last, _)| last.origin.is_some()) {
            Some((own, before)) => all.push(Mended { before: before.to_vec(), own: own.clone(), after: Vec::new() }),
            None => all.last_mut().into_iter().for_each(|it| it.after = run.to_vec()),
        }
    }
    all
}

/// A wait or a nop that does all that two of one kind do.
fn stronger(this: &Inst, that: &Inst, rules: &Rules) -> Option<Inst> {
    if this.same_as(that) || this.opcode != that.opcode {
        return this.same_as(that).then(|| this.clone());
    }
    if let Some(form) = rules.wait_form(this) {
        let mut counts = rules.meaning(this).waits();
        rules.meaning(that).waits().into_iter().for_each(|count| lower(&mut counts, count));
        return Some(with_immediate(this, form.encode(&counts)));
    }
    this.plays(Role::Nop).then(|| std::cmp::max_by_key(this, that, |it| it.imm(Field::Simm16)).clone())
}

fn join(known: &mut Vec<Inst>, more: &[Inst], rules: &Rules) {
    let mut from = 0;
    for inst in more {
        let found = known.iter().enumerate().skip(from).find_map(|(at, it)| Some((at, stronger(it, inst, rules)?)));
        match found {
            Some((at, both)) => (known[at], from) = (both, at + 1),
            None => {
                known.insert(from, inst.clone());
                from += 1;
            }
        }
    }
}

/// Gives all copies of a line of assembly the same repair.
pub(crate) fn unify(functions: &mut [Function], spec: &Spec) -> Result<()> {
    let own = functions.iter().flat_map(|it| &it.insts).filter(|it| it.origin.is_some());
    let mut shared: FxHashMap<u32, Option<Mended>> =
        own.map(|it| it.line).duplicates().map(|line| (line, None)).collect();
    if shared.is_empty() {
        return Ok(());
    }
    for function in &*functions {
        let rules = spec.rules(&function.target)?;
        for copy in function.blocks.iter().flat_map(|it| mended(&function.insts[it.insts.clone()])) {
            let Some(known) = shared.get_mut(&copy.own.line) else { continue };
            let known = known.get_or_insert_with(|| copy.clone());
            join(&mut known.before, &copy.before, &rules);
            join(&mut known.after, &copy.after, &rules);
            known.own = stronger(&known.own, &copy.own, &rules).unwrap_or(known.own.clone());
        }
    }
    let unified = |copy: Mended| {
        let Some(Some(Mended { before, own, after })) = shared.get(&copy.own.line).cloned() else {
            return itertools::chain!(copy.before, [copy.own], copy.after);
        };
        // A jump names a block of its own copy.
        let mut kept = copy.own;
        if kept.opcode == own.opcode
            && let Some(count) = own.imm(Field::Simm16)
        {
            kept.set_imm(Field::Simm16, count);
        }
        itertools::chain!(before, [kept], after)
    };
    for function in functions {
        let content = |insts: &[Inst]| {
            Some(mended(insts))
                .filter(|it| !it.is_empty())
                .map_or(insts.to_vec(), |it| it.into_iter().flat_map(unified).collect())
        };
        *function = function.with_blocks(function.blocks.iter().map(|it| content(&function.insts[it.insts.clone()])));
    }
    Ok(())
}
