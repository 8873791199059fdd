//! Keeps the length of each `s_clause` true to the members that follow it.

use crate::{Class, Field, Function, Inst, Role, Rules, Trait};

/// The edited function, with each `s_clause` cut down to the members that still follow it, or dropped with them.
pub(super) fn fitted(old: &Function, new: &Function, rules: &Rules) -> Function {
    let is_issued = |inst: &&Inst| !inst.is(Trait::Meta);
    let fit = |at: usize| {
        let mut inst = new.insts[at].clone();
        let origin = inst.origin.map(|origin| origin as usize).filter(|&origin| old.insts[origin].same_as(&inst));
        if let Some((origin, bits)) = origin.filter(|_| inst.plays(Role::Clause)).zip(inst.imm(Field::Simm16)) {
            let stated = rules.meaning(&inst).value(Class::ClauseLength);
            let members = old.insts[origin + 1..].iter().filter(is_issued).take(stated as usize);
            let members: Vec<_> = members.map(|member| member.origin).collect();
            let following = new.insts[at + 1..].iter().filter(is_issued);
            match following.take_while(|next| members.contains(&next.origin)).count() {
                length if length >= members.len() => {}
                0 | 1 => return None,
                length => inst.set_imm(Field::Simm16, bits - stated + length as i64),
            }
        }
        Some(inst)
    };
    new.with_blocks(new.blocks.iter().map(|block| block.insts.clone().filter_map(fit).collect()))
}
