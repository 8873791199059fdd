//! What an instruction shows of the size of its encoding.

use crate::{Field, Inst, Trait, Value};

pub(crate) const LONGEST_INSTRUCTION: u64 = 20;

/// Whether an operand needs no literal, in any width.
pub(crate) fn is_short(value: Value) -> bool {
    matches!(value, Value::Reg(_) | Value::Imm(-16..=64))
}

/// Its bytes, where its opcode and operands show them.
pub(crate) fn exact_bytes(inst: &Inst) -> Option<i64> {
    let has_no_literal = inst.operands.iter().all(|it| it.field == Field::Simm16 || is_short(it.value));
    let is_word = inst.is(Trait::Salu) && !inst.opcode.name.contains("IMM32") || inst.opcode.name.ends_with("_e32");
    let is_plain = has_no_literal && inst.dual.is_none() && !inst.opcode.has(Field::Imm) && !inst.is(Trait::Pseudo);
    if inst.is(Trait::Meta) {
        Some(0)
    } else {
        (is_word && is_plain || inst.opcode.name.ends_with("_soft")).then_some(4)
    }
}

/// The most bytes that an instruction's encoding can have.
pub(crate) fn most_bytes(inst: &Inst) -> u64 {
    match inst.opcode.name {
        _ if inst.is(Trait::Sopp) => 4,
        name if name.starts_with("IMAGE") || name.contains("SCALE") => LONGEST_INSTRUCTION,
        _ => 12,
    }
}

/// The fewest bytes, on the processors that preload arguments.
pub(crate) fn least_bytes(inst: &Inst) -> u64 {
    if inst.is(Trait::Smem) { 8 } else { 4 }
}
