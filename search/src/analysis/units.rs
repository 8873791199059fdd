//! Splits blocks into the units that the search places.
//!
//! A unit is an instruction, or a run of them that must stay together: a clause, a bundle, inline assembly, or an
//! `s_getpc` with the additions that measure from it. Waits, nops and hints between units belong to none. The search
//! drops them and derives its own.

use crate::analysis::facts::Facts;
use std::ops::Range;
use waitless_ir::{Block, Class, Exit, Function, Inst, Mark, PC_REACH, Reg, Rules, Trait, Value};

/// Instructions that are placed as one.
#[derive(Clone, Debug)]
pub(crate) struct Unit {
    /// The waits, nops and hints that stood before it.
    pub fillers: Range<usize>,
    /// Its instructions. The last unit of a block has none, unless the block ends in a branch.
    pub insts: Range<usize>,
    /// Whether nothing may cross it.
    pub is_fixed: bool,
}

/// The units of a block, given the facts of its instructions. The last of them stays last.
pub(crate) fn units(
    function: &Function,
    block: &Block,
    facts: &[Facts],
    rules: &Rules,
    move_pinned: bool,
) -> Vec<Unit> {
    let (range, insts) = (block.insts.clone(), &function.insts);
    let facts = |at: usize| &facts[at - range.start];
    let is_mir = block.label.is_some();
    let is_written = |at: usize| insts[at].marked(Mark::InlineAsm) && (is_mir || !move_pinned);
    let is_tied = |at: usize| is_written(at) || insts[at].marked(Mark::Bundled);
    let (mut found, mut start, mut at) = (Vec::<Unit>::new(), range.start, range.start);
    while at < range.end {
        if facts(at).is_filler && !is_tied(at) {
            at += 1;
            continue;
        }
        let (first, mut end) = (at, at + 1);
        while at < end {
            let later = at + 1..range.end;
            let issued = later.clone().filter(|&next| !insts[next].is(Trait::Meta));
            let has_symbol = |&next: &usize| insts[next].operands.iter().any(|it| matches!(it.value, Value::Symbol(_)));
            let measuring = later.clone().take(if facts(at).anchor { PC_REACH } else { 0 }).filter(has_symbol);
            // Two bundles in a row have a line between them, which closes the one and opens the other.
            let is_joined = |&next: &usize| {
                is_written(at) && is_written(next)
                    || is_tied(at) && is_tied(next) && insts[next].line <= insts[at].line + 1
            };
            let clause = rules.meaning(&insts[at]).value(Class::ClauseLength) as u8;
            let members = issued.take(clause.into()).chain(measuring).chain(later.take(1).filter(is_joined));
            end = members.fold(end, |end, member| end.max(member + 1));
            at += 1;
        }
        let is_fixed = (first..end).any(|at| facts(at).fixed && !facts(at).hint || is_written(at))
            || insts[first..end].iter().flat_map(|inst| &inst.operands).any(|operand| operand.indexed);
        found.push(Unit { fillers: start..first, insts: first..end, is_fixed });
        start = end;
    }
    let is_final = |at: usize| facts(at).fixed && (!insts[at].marked(Mark::Kept) || block.exit != Exit::Open);
    let stops = block.successors.is_empty() && range.clone().last().is_some_and(is_final);
    let ends_itself = block.taken.is_some() || stops;
    match found.last_mut().filter(|_| ends_itself && start == range.end) {
        Some(last) => last.is_fixed = true,
        None => found.push(Unit { fillers: start..range.end, insts: range.end..range.end, is_fixed: true }),
    }
    if !move_pinned && insts[range.clone()].iter().any(|inst| inst.marked(Mark::Pinned)) {
        found.iter_mut().for_each(|unit| unit.is_fixed = true);
    }
    found
}

/// The registers of an instruction in whole words, each with whether it is written.
pub(crate) fn registers(inst: &Inst) -> impl Iterator<Item = (Reg, bool)> + '_ {
    inst.operands.iter().chain(&inst.listed).filter_map(|operand| Some((operand.reg()?.aligned(1), operand.written)))
}

/// The same, word by word.
pub(crate) fn words(inst: &Inst) -> impl Iterator<Item = (u16, bool)> + '_ {
    registers(inst).flat_map(|(reg, written)| reg.word_range().map(move |word| (word, written)))
}
