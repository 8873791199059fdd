//! How an edit changes the distance from `s_getpc` to the symbols that are measured from it.

use super::lines::Lines;
use crate::relative::RELATIVE;
use crate::size::exact_bytes;
use crate::{Error, Function, Inst, Mark, Result, Role, Value};
use rustc_hash::FxHashMap;

/// Whether two instructions differ at most in their registers, which never decide the size of an encoding.
fn is_as_long(this: &Inst, that: &Inst) -> bool {
    let shape = |operand: &crate::Operand| (operand.field, operand.reg().is_none().then_some(operand.value));
    (this.opcode, this.dual) == (that.opcode, that.dual)
        && this.operands.iter().map(shape).eq(that.operands.iter().map(shape))
}

/// For the edited instructions that add a relative symbol to the result of `s_getpc`: how many more bytes lie between
/// the two than did. The addend has to say how many there are.
pub(super) fn shifts(old: &Function, new: &Function, lines: &Lines) -> Result<FxHashMap<usize, i64>> {
    let mut found = FxHashMap::default();
    let places: FxHashMap<usize, usize> = match old.insts.iter().any(|inst| inst.plays(Role::GetPc)) {
        true => new.insts.iter().enumerate().filter_map(|(at, inst)| Some((inst.origin? as usize, at))).collect(),
        false => return Ok(found),
    };
    for (base, getpc) in
        old.insts.iter().enumerate().filter(|(_, it)| it.plays(Role::GetPc) && !it.marked(Mark::Computed))
    {
        let Some(counter) = getpc.writes().next() else { continue };
        for word in (0..2).filter_map(|word| counter.slice(word, 1)) {
            let mut users = (base + 1..old.insts.len()).filter(|&at| old.insts[at].reads().any(|it| it.overlaps(word)));
            let Some(add) = users.find(|&at| !old.insts[at].plays(Role::SignExtend)) else { continue };
            let (inst, Some(&from), Some(&to)) = (&old.insts[add], places.get(&base), places.get(&add)) else {
                continue;
            };
            let refuse = |cause| Err(Error::at(inst.line, cause));
            if RELATIVE.is_match(&lines.cut(inst.line).code) {
                let (before, after) = (&old.insts[base..add], new.insts.get(from..to).unwrap_or_default());
                let only = |these: &[Inst], those: &[Inst]| -> Option<i64> {
                    let is_shared =
                        |inst: &Inst| those.iter().any(|it| it.origin == inst.origin && is_as_long(it, inst));
                    these.iter().filter(|inst| !is_shared(inst)).map(exact_bytes).sum()
                };
                match only(after, before).zip(only(before, after)).filter(|_| from < to) {
                    Some((added, removed)) => found.extend((added != removed).then_some((to, added - removed))),
                    None => return refuse("the distance from s_getpc to here changes by an unknown number of bytes"),
                }
            } else if inst.adds()
                && word.first_word() == counter.first_word()
                && inst.operands.iter().any(|it| matches!(it.value, Value::Imm(_)))
            {
                return refuse("this adds a fixed distance to the program counter, which an edit would make wrong");
            }
        }
    }
    Ok(found)
}
