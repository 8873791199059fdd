//! What depends on where instructions stand: terminators, clause lengths, and offsets from the program counter.

use super::lines::Lines;
use crate::relative::RELATIVE;
use crate::{Error, Field, Format, Function, Inst, Result, Trait, Value};
use rustc_hash::FxHashMap;

/// The bits of `s_clause` that hold its length, less one.
const CLAUSE_LENGTH: i64 = 63;

impl Function {
    /// The nearest index, at or before `index`, before whose instruction a new one may stand.
    ///
    /// In MIR that is neither inside one `INLINEASM` nor after a terminator, so it may lie in an earlier part of the
    /// same MIR block.
    pub fn insertion_point(&self, format: Format, index: usize) -> usize {
        if format != Format::Mir || index >= self.insts.len() {
            return index;
        }
        let label = |at: usize| self.blocks[self.block_of(at)].label;
        let is_barred = |&at: &usize| {
            let (before, inst) = (&self.insts[at - 1], &self.insts[at]);
            let shares_line = before.origin.is_some() && inst.origin.is_some() && before.line == inst.line;
            shares_line || is_terminator(before) && label(at - 1) == label(at)
        };
        index - (1..=index).rev().take_while(is_barred).count()
    }
}

fn is_terminator(inst: &Inst) -> bool {
    let name = inst.opcode.name;
    let jumps = inst.operands.iter().any(|it| matches!(it.value, Value::Block(_))) && !name.ends_with("PHI");
    jumps
        || inst.is(Trait::Branch)
        || inst.is(Trait::Returns)
        || name.ends_with("_term")
        || name.ends_with("TERMINATOR")
}

/// The edited function, with each `s_clause` cut down to the members that still follow it, or dropped with them.
pub(super) fn with_clauses_fitted(old: &Function, new: &Function) -> Function {
    let is_issued = |inst: &&Inst| !inst.is(Trait::Meta);
    let fitted = |at: usize| {
        let mut inst = new.insts[at].clone();
        let origin = inst.origin.map(|origin| origin as usize).filter(|&origin| old.insts[origin].same_as(&inst));
        if let Some((origin, bits)) = origin.filter(|_| inst.opcode.name == "S_CLAUSE").zip(inst.imm(Field::Simm16)) {
            let members = old.insts[origin + 1..].iter().filter(is_issued).take((bits & CLAUSE_LENGTH) as usize + 1);
            let members: Vec<_> = members.map(|member| member.origin).collect();
            let following = new.insts[at + 1..].iter().filter(is_issued);
            match following.take_while(|next| members.contains(&next.origin)).count() {
                length if length >= members.len() => {}
                0 | 1 => return None,
                length => inst.set_imm(Field::Simm16, bits & !CLAUSE_LENGTH | (length as i64 - 1)),
            }
        }
        Some(inst)
    };
    new.with_blocks(new.blocks.iter().map(|block| block.insts.clone().filter_map(fitted).collect()))
}

/// The size of an instruction in bytes, where its opcode and operands show it.
fn size(inst: &Inst) -> Option<i64> {
    let is_short = |value| matches!(value, Value::Reg(_) | Value::Imm(-16..=64));
    let has_no_literal = inst.operands.iter().all(|it| it.field == Field::Simm16 || is_short(it.value));
    let is_word = inst.is(Trait::Salu) && !inst.opcode.name.contains("IMM32") || inst.opcode.name.ends_with("_e32");
    match inst.is(Trait::Meta) {
        true => Some(0),
        false if inst.opcode.name.ends_with("_soft") => Some(4),
        false => (is_word
            && has_no_literal
            && inst.dual.is_none()
            && !inst.opcode.has(Field::Imm)
            && !inst.is(Trait::Pseudo))
        .then_some(4),
    }
}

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
    let places: FxHashMap<usize, usize> = match old.insts.iter().any(|inst| inst.opcode.name.starts_with("S_GETPC")) {
        true => new.insts.iter().enumerate().filter_map(|(at, inst)| Some((inst.origin? as usize, at))).collect(),
        false => return Ok(found),
    };
    for (base, getpc) in old.insts.iter().enumerate().filter(|it| it.1.opcode.name.starts_with("S_GETPC")) {
        let Some(counter) = getpc.writes().next() else { continue };
        for word in (0..2).filter_map(|word| counter.slice(word, 1)) {
            let mut users = (base + 1..old.insts.len()).filter(|&at| old.insts[at].reads().any(|it| it.overlaps(word)));
            let Some(add) = users.find(|&at| !old.insts[at].opcode.name.starts_with("S_SEXT")) else { continue };
            let (inst, Some(&from), Some(&to)) = (&old.insts[add], places.get(&base), places.get(&add)) else {
                continue;
            };
            let refuse = |cause| Err(Error::at(inst.line, cause));
            if RELATIVE.is_match(&lines.cut(inst.line).code) {
                let (before, after) = (&old.insts[base..add], new.insts.get(from..to).unwrap_or_default());
                let only = |these: &[Inst], those: &[Inst]| -> Option<i64> {
                    let is_shared =
                        |inst: &Inst| those.iter().any(|it| it.origin == inst.origin && is_as_long(it, inst));
                    these.iter().filter(|inst| !is_shared(inst)).map(size).sum()
                };
                match only(after, before).zip(only(before, after)).filter(|_| from < to) {
                    Some((added, removed)) => found.extend((added != removed).then_some((to, added - removed))),
                    None => return refuse("the distance from s_getpc to here changes by an unknown number of bytes"),
                }
            } else if inst.opcode.name.starts_with("S_ADD")
                && word.first_word() == counter.first_word()
                && inst.operands.iter().any(|it| matches!(it.value, Value::Imm(_)))
            {
                return refuse("this adds a fixed distance to the program counter, which an edit would make wrong");
            }
        }
    }
    Ok(found)
}
