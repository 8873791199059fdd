//! What the printers of assembly and of MIR share: an instruction's operands by slot and by half.

use crate::{Error, Inst, Operand, Slot};

/// The operand that fills a slot of the instruction's opcode, or of a twin whose slots have the same roles.
pub(super) fn operand_in<'i>(inst: &'i Inst, slots: &[Slot], at: usize) -> Option<&'i Operand> {
    let earlier = slots[..at].iter().filter(|slot| slot.field == slots[at].field).count();
    inst.operands.iter().filter(|operand| operand.field == slots[at].field).nth(earlier)
}

/// The two halves of a dual instruction, each as an instruction of its own.
pub(super) fn halves(inst: &Inst) -> Option<[Inst; 2]> {
    let half = |opcode, second| {
        let mut half = Inst::new(opcode, inst.line);
        half.operands.extend(inst.operands.iter().filter(|it| it.second == second).copied());
        half
    };
    Some([half(inst.opcode, false), half(inst.dual?, true)])
}

pub(super) fn unprintable(inst: &Inst, why: &str) -> Error {
    let cause = format!("{} cannot be printed: {why}", inst.opcode.name);
    if inst.line == 0 { Error::new(cause) } else { Error::at(inst.line, cause) }
}
