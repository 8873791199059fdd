//! Turns spills into moves, so that an address is followed through scratch.
//!
//! Each word of scratch becomes a register that the function does not use. That is right only if every store to scratch
//! has a constant address, so one other store leaves all of them as they are.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::{Class, Entry, Field, Function, Inst, Reg, Role, Rules, Trait, UserSgpr, Value};

/// Whether some registers hold the descriptor of scratch wherever a buffer instruction names them. A kernel adds its wave's
/// offset to that at its start, and may copy it first.
fn is_scratch(function: &Function, descriptor: Reg) -> bool {
    let Some(given) = function.launch.user_sgpr(UserSgpr::PrivateSegmentBuffer) else { return false };
    let first_use = function.insts.iter().position(|it| it.reg(Field::Srsrc) == Some(descriptor)).unwrap_or(0);
    let (start, flags) = (first_use.min(function.blocks[0].insts.end), |reg: Reg| reg.word_range().end - 1);
    let writers =
        |word: u16| function.insts.iter().positions(move |it| it.writes().any(|it| it.word_range().contains(&word)));
    let is_copy = |at: usize| {
        let inst = &function.insts[at];
        inst.plays(Role::ScalarMove)
            && inst.reg(Field::Src0).is_some_and(|it| flags(it) == flags(given))
            && writers(flags(given)).all(|it| it > at)
    };
    let has_flags = writers(flags(descriptor)).at_most_one().is_ok_and(|it| it.map_or(descriptor == given, is_copy));
    has_flags
        && descriptor.word_range().flat_map(writers).all(|at| at < start)
        && function.graph().predecessors[0].is_empty()
}

/// The offset of an access to scratch, if that is a constant and it moves whole words.
fn slot(inst: &Inst, rules: &Rules) -> Option<i64> {
    let meaning = rules.meaning(inst);
    let is_constant = inst.reg(Field::Vaddr).or(inst.reg(Field::Saddr)).or(inst.reg(Field::Soffset)).is_none();
    let is_whole = meaning.is(Class::Splits) && !inst.is(Trait::Mtbuf) && !inst.operands.iter().any(|it| it.indexed);
    let offset = inst.operand(Field::Offset).map_or(Some(0), |_| inst.imm(Field::Offset))?
        + inst.imm(Field::Soffset).unwrap_or(0);
    (is_constant && is_whole && offset % 4 == 0).then_some(offset)
}

/// The moves that stand for each spill and each reload.
pub fn moves(function: &Function, rules: &Rules) -> Option<FxHashMap<usize, Vec<Inst>>> {
    let descriptors = function.insts.iter().filter_map(|it| it.reg(Field::Srsrc)).unique();
    let descriptors = descriptors.filter(|&it| is_scratch(function, it)).collect_vec();
    let is_private =
        |inst: &Inst| inst.is(Trait::Scratch) || inst.reg(Field::Srsrc).is_some_and(|it| descriptors.contains(&it));
    let accesses = function.insts.iter().positions(is_private).collect_vec();
    accesses.first().filter(|_| function.entry == Entry::Kernel)?;
    let window = Reg::named("src_private_base")?;
    let knows_window = function.target.processor().major < 9
        || function.insts.iter().any(|it| it.reads().any(|it| it.overlaps(window)) || it.opcode.stem == "S_GETREG_B32");
    let may_hit = |inst: &Inst| {
        let meaning = rules.meaning(inst);
        let is_stray =
            is_private(inst) && slot(inst, rules).is_none() || knows_window && meaning.is(Class::GenericFlat);
        inst.is(Trait::Stores) && is_stray || meaning.is(Class::RunsOtherCode)
    };
    if function.insts.iter().any(may_hit) {
        return None;
    }
    let used = function.insts.iter().flat_map(|it| it.reads().chain(it.writes())).filter(|&it| Reg::VGPRS.contains(it));
    let first_free = used.map(|it| it.word_range().end).max().unwrap_or(Reg::VGPRS.first_word());
    let (template, mut slots) = (Inst::parse("v_mov_b32_e32 v0, v1", rules).ok()?, FxHashMap::default());
    let mut found = FxHashMap::default();
    for (at, offset) in accesses.into_iter().filter_map(|at| Some((at, slot(&function.insts[at], rules)?))) {
        let inst = &function.insts[at];
        for (number, word) in (0..).zip(inst.reg(Field::Vdata).or(inst.reg(Field::Vdst))?.word_range()) {
            let next = first_free + slots.len() as u16;
            let slot = Some(Reg::words(*slots.entry(offset + 4 * number).or_insert(next), 1))
                .filter(|&it| Reg::VGPRS.contains(it))?;
            let (mut moved, own) = (template.clone().on_line(inst.line), Reg::words(word, 1));
            let places = if inst.is(Trait::Stores) { [slot, own] } else { [own, slot] };
            moved.operands.iter_mut().zip(places).for_each(|(operand, reg)| operand.value = Value::Reg(reg));
            found.entry(at).or_insert_with(Vec::new).push(moved);
        }
    }
    Some(found)
}
