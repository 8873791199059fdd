//! The instructions that compute nothing.

use waitless_ir::{Class, Field, Inst, Role, Rules, Trait};

/// Whether an instruction only waits, lets time pass or gives a hint, and so computes nothing.
pub fn is_filler(inst: &Inst, rules: &Rules) -> bool {
    rules.wait_form(inst).is_some() || rules.meaning(inst).is(Class::Filler)
}

/// Whether an instruction only lets time pass.
pub(super) fn is_padding(inst: &Inst, rules: &Rules) -> bool {
    [Class::Padding, Class::AluWait].into_iter().any(|class| rules.meaning(inst).is(class))
}

/// Whether an instruction is followed by what it delays, and not by a partner.
pub(crate) fn is_spacer(inst: &Inst, rules: &Rules) -> bool {
    is_filler(inst, rules) || inst.is(Trait::Meta) || inst.plays(Role::Jump)
}

/// A wait or a nop with another immediate.
pub(crate) fn with_immediate(inst: &Inst, bits: i64) -> Inst {
    let mut new = inst.clone();
    new.set_imm(Field::Simm16, bits);
    new
}
