//! Keeps `s_delay_alu` true to the code around it.
//!
//! The hint says how far back the producer of an operand is, so that the wave can yield instead of stalling in the
//! pipeline. It never matters for correctness, and the model charges the stall with or without it. One hint can
//! serve two instructions: the next, and one a few places later.

use crate::analysis::context::Context;
use crate::analysis::facts::Motion;
use crate::analysis::units::units;
use itertools::Itertools;
use waitless_ir::{Delay, Field, Function, Inst, Opcode, Operand, Trait, Value};

/// The values of `hinted` in `model/motion.toml`.
const VALU: i64 = 1;
const TRANSCENDENTAL: i64 = 2;
const SALU: i64 = 3;

fn delay_of(inst: &Inst, context: &Context) -> Option<Delay> {
    inst.imm(Field::Simm16).filter(|_| context.classifier.facts(inst).hint).map(Delay::decode)
}

/// The places after `at` that a hint's skip counts.
fn counted(insts: &[Inst], at: usize) -> impl Iterator<Item = &Inst> {
    insts[at + 1..].iter().filter(|inst| !inst.is(Trait::Meta))
}

/// A block whose waits have changed since it was `old`, with each hint still naming the same second instruction.
pub(crate) fn aimed(mut insts: Vec<Inst>, old: &[Inst], context: &Context) -> Vec<Inst> {
    for at in 0..insts.len() {
        let Some(delay) = delay_of(&insts[at], context).filter(|it| it.second != 0) else { continue };
        let was = old.iter().position(|it| it.origin.is_some() && it.origin == insts[at].origin);
        let Some(target) = was.and_then(|was| counted(old, was).nth(delay.skip.into())?.origin) else { continue };
        let reach = usize::from(Delay::LONGEST_SKIP) + 1;
        let skip = counted(&insts, at).take(reach).position(|it| it.origin == Some(target));
        let delay = skip.map_or(Delay { skip: 0, second: 0, ..delay }, |skip| Delay { skip: skip as u8, ..delay });
        insts[at].set_imm(Field::Simm16, delay.encode());
    }
    insts
}

/// An ALU instruction that has run.
struct Recent<'i> {
    inst: &'i Inst,
    kind: i64,
    /// When its result is there, in a count of cycles that ignores memory.
    ready: u32,
}

/// The hints that an instruction needs after `recent`, at most two, and when it can start.
fn needed(inst: &Inst, recent: &[Recent], now: u32) -> (Vec<u8>, u32) {
    let feeds = |it: &Recent| it.ready > now && it.inst.writes().any(|reg| inst.reads().any(|read| read.overlaps(reg)));
    let back = |kind: i64| recent.iter().rev().filter(|it| it.kind == kind).zip(1..=u8::MAX).find(|(it, _)| feeds(it));
    let ids = [
        back(TRANSCENDENTAL).and_then(|(_, places)| Delay::transcendental(places)),
        back(VALU).and_then(|(_, places)| Delay::valu(places)),
        back(SALU).and_then(|(it, _)| Delay::salu((it.ready - now).min(3) as u8)),
    ];
    let start = recent.iter().filter(|it| feeds(it)).fold(now, |at, it| at.max(it.ready));
    (ids.into_iter().flatten().take(2).collect(), start)
}

/// Reordered units with new hints. `before` is the code that is likeliest to run before them.
pub(crate) fn derived(units: &[Vec<Inst>], before: &[Inst], context: &Context) -> Vec<Inst> {
    /// No hint reaches further back than this many ALU instructions.
    const MEMORY: usize = 16;
    let (mut insts, mut recent, mut now) = (Vec::<Inst>::new(), Vec::<Recent>::new(), 0);
    // The last hint, if it has room for a second instruction.
    let mut open: Option<usize> = None;
    let earlier = before[before.len().saturating_sub(MEMORY)..].iter().map(|inst| (inst, false, false));
    let own = units.iter().flat_map(|unit| unit.iter().enumerate().map(|(at, inst)| (inst, true, at == 0)));
    for (inst, is_own, is_first) in earlier.chain(own) {
        let (kind, timing) = (context.classifier.value(Motion::Hinted, inst), context.timer.time(inst));
        if context.classifier.is(Motion::SettlesAlu, inst) {
            recent.clear();
        }
        let (ids, start) = if kind == 0 { (Vec::new(), now) } else { needed(inst, &recent, now) };
        let skip = open.map(|at| counted(&insts, at).count()).filter(|&skip| skip <= usize::from(Delay::LONGEST_SKIP));
        match (&ids[..], open.zip(skip)) {
            _ if ids.is_empty() || !is_first => {}
            (&[second], Some((at, skip))) => {
                let first = delay_of(&insts[at], context).map_or(0, |it| it.first);
                insts[at].set_imm(Field::Simm16, Delay { first, skip: skip as u8, second }.encode());
                open = None;
            }
            _ => {
                let mut hint = Inst::new(Opcode::known("S_DELAY_ALU"), inst.line);
                let delay = Delay { first: ids[0], skip: 0, second: ids.get(1).copied().unwrap_or(0) };
                hint.operands.push(Operand::new(Field::Simm16, Value::Imm(delay.encode())));
                open = (ids.len() == 1).then_some(insts.len());
                insts.push(hint);
            }
        }
        if kind != 0 {
            recent.drain(..recent.len().saturating_sub(MEMORY));
            recent.push(Recent { inst, kind, ready: start + timing.result });
        }
        now = start + timing.issue;
        insts.extend(is_own.then(|| inst.clone()));
    }
    insts
}

/// A function with new hints in the blocks that have changed. Code that was written without hints gets none.
pub(crate) fn refreshed(function: Function, is_changed: impl Fn(usize) -> bool, context: &Context) -> Function {
    let facts = function.insts.iter().map(|inst| context.classifier.facts(inst)).collect_vec();
    if !facts.iter().any(|it| it.hint) {
        return function;
    }
    let content = |(at, block): (usize, &waitless_ir::Block)| {
        if !is_changed(at) {
            return function.insts[block.insts.clone()].to_vec();
        }
        let mut groups = Vec::new();
        for unit in units(&function, block, &facts[block.insts.clone()], context.rules, false) {
            groups.extend(
                unit.fillers.filter(|&index| !facts[index].hint).map(|index| vec![function.insts[index].clone()]),
            );
            groups.push(function.insts[unit.insts].to_vec());
        }
        derived(&groups, &[], context)
    };
    function.with_blocks(function.blocks.iter().enumerate().map(content))
}
