//! Proves that nothing reads what a scalar register holds at some place of allocated MIR.

use super::state::all_operands;
use rustc_hash::FxHashSet;
use waitless_ir::{Class, Exit, Function, Inst, Reg, Role, Rules, Trait};

fn may_read(inst: &Inst, word: Reg, rules: &Rules) -> bool {
    let meaning = rules.meaning(inst);
    let names = |reg: Reg| all_operands(inst).any(|it| !it.written && it.reg().is_some_and(|it| it.overlaps(reg)));
    let reads_m0 = meaning.value(Class::UnlistedReads) & 1 != 0 || meaning.is(Class::BoundedByM0);
    names(word)
        || word.overlaps(Reg::VCC) && names(Reg::VCCZ)
        || word == Reg::M0 && reads_m0
        || inst.operands.iter().any(|it| it.indexed)
        || inst.plays(Role::InlineAsm)
        || [Class::Leaves, Class::RunsOtherCode, Class::ShownSgprs].into_iter().any(|it| meaning.is(it))
}

fn replaces(inst: &Inst, word: Reg, rules: &Rules) -> bool {
    !inst.is(Trait::Meta) && !rules.meaning(inst).is(Class::KeepsOldBits) && inst.writes().any(|it| it.contains(word))
}

/// Whether on every path from the instruction `from` of a block, a word is replaced before it is read.
pub fn is_unread(word: Reg, function: &Function, (block, from): (usize, usize), rules: &Rules) -> bool {
    if ![Reg::SGPRS, Reg::VCC, Reg::SCC, Reg::M0].iter().any(|it| it.contains(word)) {
        return false;
    }
    let (mut work, mut seen) = (vec![(block, from)], FxHashSet::default());
    while let Some((block, from)) = work.pop() {
        let block = &function.blocks[block];
        let mut rest = function.insts[from..block.insts.end].iter();
        match rest.find(|it| may_read(it, word, rules) || replaces(it, word, rules)) {
            Some(inst) if may_read(inst, word, rules) => return false,
            Some(_) => {}
            None if !matches!(block.exit, Exit::None | Exit::End) => return false,
            None => {
                let new = block.successors.iter().filter(|&&it| seen.insert(it));
                work.extend(new.map(|&it| (it, function.blocks[it].insts.start)));
            }
        }
    }
    true
}
