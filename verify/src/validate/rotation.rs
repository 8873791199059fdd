//! Puts loads that are issued a trip ahead back at the top of their loop, where they can have partners.
//!
//! The loop is one block. Its loads stand once at the end of the block before it, and once in the loop, where EXEC is 0
//! for them unless the branch will be taken. So they run just when they would at the top of the next trip. To move them
//! there changes nothing if they pass no effect, no wait for an access, and no use of their registers.

use super::keep::pins;
use crate::{Machine, Options};
use itertools::Itertools;
use waitless_ir::{Class, Field, Function, Inst, Reg, Role, Rules, Trait, Value};

/// How long a chain of instructions is followed to make an address again.
const DEEPEST: usize = 32;

fn reads(inst: &Inst, reg: Reg) -> bool {
    inst.reads().any(|it| it.overlaps(reg))
}

fn writes(inst: &Inst, reg: Reg) -> bool {
    inst.writes().any(|it| it.overlaps(reg))
}

/// Whether its results follow from the registers that it names, none of which it changes, and it does nothing else.
fn is_repeatable(inst: &Inst, rules: &Rules) -> bool {
    let meaning = rules.meaning(inst);
    let is_named = inst.operands.iter().all(|it| !it.indexed && !it.tied && !matches!(it.value, Value::Symbol(_)));
    let is_odd = [Class::KeepsOldBits, Class::UnlistedReads, Class::Stranger].into_iter().any(|it| meaning.is(it));
    is_named
        && !is_odd
        && inst.writes().all(|reg| {
            !reads(inst, reg) && (Reg::SGPRS.contains(reg) || Reg::VECTORS.contains(reg) || Reg::VCC.contains(reg))
        })
}

/// Takes the loads out of some instructions, if they could as well stand behind all of them.
fn without_loads(tail: &[Inst], rules: &Rules) -> Option<(Vec<Inst>, Vec<Inst>)> {
    let (mut loads, mut rest) = (Vec::<Inst>::new(), Vec::new());
    let counts_accesses = |counter| rules.events.iter().any(|it| it.counter == counter && it.is_access);
    for inst in tail {
        let meaning = rules.meaning(inst);
        let is_load = inst.is(Trait::Loads)
            && !inst.is(Trait::Stores)
            && meaning.is(Class::LaneWise)
            && !meaning.is(Class::OrdersAccesses);
        let touches = |load: &Inst| {
            load.reads().any(|it| writes(inst, it)) || load.writes().any(|it| reads(inst, it) || writes(inst, it))
        };
        let waits = meaning.waits().iter().any(|&(counter, _)| counts_accesses(counter));
        if loads.iter().any(touches) || waits || inst.operands.iter().any(|it| it.indexed) {
            return None;
        } else if is_load && is_repeatable(inst, rules) && inst.writes().next().is_some() {
            loads.push(inst.clone());
        } else if meaning.is(Class::HasEffect) || meaning.is(Class::SetsModeOnly) || inst.plays(Role::SelectBanks) {
            return None;
        } else {
            rest.push(inst.clone());
        }
    }
    Some((loads, rest))
}

/// The body of a loop without the loads that are gated by its branch, and those loads.
fn ungated(body: &[Inst], branch: &Inst, rules: &Rules) -> Option<(Vec<Inst>, Vec<Inst>)> {
    let (lanes, meaning) = (rules.target.wave_size(), rules.meaning(branch));
    let exec = Reg::words(Reg::EXEC.first_word(), lanes as u16 / 32);
    let (gate, end) = body.iter().positions(|it| writes(it, Reg::EXEC)).collect_tuple()?;
    let is = |inst: &Inst, stem: &str| inst.opcode.stem == format!("{stem}_B{lanes}");
    let source = |inst: &Inst, field: Field| inst.operand(field).map(|it| it.value);
    let [taken, left] =
        if meaning.is(Class::BranchesOnZero) { [Field::Src1, Field::Src0] } else { [Field::Src0, Field::Src1] };
    let saved = body[end].reg(Field::Src0).filter(|&it| Reg::SGPRS.contains(it))?;
    let save = body[..end]
        .iter()
        .rposition(|it| rules.meaning(it).changes().any(|reg| reg.overlaps(saved)))
        .filter(|&it| it < gate)?;
    let is_gated = branch.opcode.stem.starts_with("S_CBRANCH_SCC")
        && is(&body[gate], "S_CSELECT")
        && [source(&body[gate], taken), source(&body[gate], left)] == [Some(Value::Reg(exec)), Some(Value::Imm(0))]
        && !body[gate..].iter().any(|it| writes(it, Reg::SCC))
        && [save, end].iter().all(|&at| is(&body[at], "S_MOV"))
        && [
            body[save].reg(Field::Sdst),
            body[save].reg(Field::Src0),
            body[gate].reg(Field::Sdst),
            body[end].reg(Field::Sdst),
        ] == [saved, exec, exec, exec].map(Some);
    // Only the loads see the gate, and no load stands behind it.
    let (within, behind) = (&body[gate + 1..end], &body[end + 1..]);
    let sees_lanes = |inst: &Inst| {
        reads(inst, Reg::EXEC)
            || reads(inst, Reg::EXECZ)
            || !inst.is(Trait::Salu) && !rules.meaning(inst).is(Class::NoEffect)
    };
    let is_closed =
        within.iter().all(|it| it.is(Trait::Loads) || !sees_lanes(it)) && !behind.iter().any(|it| it.is(Trait::Loads));
    let (loads, rest) = without_loads(&[within, behind].concat(), rules).filter(|_| is_gated && is_closed)?;
    Some(([&body[..gate], &rest].concat(), loads))
}

/// Adds to `repeated` what has made a register at the end of both ways into the loop, where to run it again changes
/// nothing. It shows that the register is the same function of the values that join there.
fn repeat(reg: Reg, depth: usize, ways: [&[Inst]; 2], repeated: &mut Vec<Inst>, rules: &Rules) {
    for word in reg.word_range().map(|word| Reg::words(word, 1)) {
        let last = |insts: &[Inst]| {
            let at = insts.iter().rposition(|it| rules.meaning(it).changes().any(|reg| reg.overlaps(word)))?;
            let is_changed =
                |reg: Reg| insts[at + 1..].iter().any(|it| rules.meaning(it).changes().any(|own| own.overlaps(reg)));
            (!insts[at].reads().chain(insts[at].writes()).any(is_changed)).then(|| insts[at].clone())
        };
        let Some((this, that)) = last(ways[0]).zip(last(ways[1])) else { continue };
        let meaning = rules.meaning(&this);
        let is_pure = !meaning.is(Class::HasEffect)
            && (this.is(Trait::Salu) || meaning.is(Class::LaneWise))
            && !this.reads().any(|it| it == Reg::MODE);
        if this.same_as(&that)
            && is_pure
            && is_repeatable(&this, rules)
            && depth < DEEPEST
            && !repeated.iter().any(|it| it.same_as(&this))
        {
            this.reads().for_each(|source| repeat(source, depth + 1, ways, repeated, rules));
            repeated.push(that);
        }
    }
}

/// A function that does the same, with such loads at the tops of their loops. None if it has none.
pub(super) fn unrotated(function: &Function, rules: &Rules, options: &Options) -> Option<Function> {
    let is_assembly = function.blocks.first()?.label.is_none();
    let loops =
        function.blocks.iter().enumerate().filter(|&(at, block)| is_assembly && at > 0 && block.taken == Some(at));
    let gated = loops.filter_map(|(at, block)| {
        let (branch, body) = function.insts[block.insts.clone()].split_last()?;
        Some((at, branch, ungated(body, branch, rules)?))
    });
    let gated = Some(gated.collect_vec()).filter(|it| !it.is_empty())?;
    let machine = Machine::new(function, rules);
    let (pins, mut has_changed) = (pins(&machine, options), false);
    let mut blocks = function.blocks.iter().map(|it| function.insts[it.insts.clone()].to_vec()).collect_vec();
    for (at, branch, (body, loads)) in gated {
        let (before, entries) = (&function.blocks[at - 1], &machine.graph.predecessors[at]);
        let is_only_way = before.successors[..] == [at]
            && before.taken.is_none()
            && entries.iter().all(|&it| it == at || it == at - 1);
        let is_free = (before.insts.start..function.blocks[at].insts.end).all(|index| pins[index].is_none());
        let first = blocks[at - 1].iter().positions(|it| it.is(Trait::Loads)).rev().nth(loads.len().saturating_sub(1));
        let Some(first) = first.filter(|_| is_only_way && is_free && !loads.is_empty()) else { continue };
        let Some((own, rest)) = without_loads(&blocks[at - 1][first..], rules) else { continue };
        if own.len() == loads.len() && own.iter().zip(&loads).all(|(this, that)| this.same_as(that)) {
            blocks[at - 1].splice(first.., rest);
            let mut top = Vec::new();
            loads
                .iter()
                .flat_map(Inst::reads)
                .for_each(|reg| repeat(reg, 0, [&blocks[at - 1], &body], &mut top, rules));
            (blocks[at], has_changed) = ([top, loads, body, vec![branch.clone()]].concat(), true);
        }
    }
    has_changed.then(|| function.with_blocks(blocks))
}
