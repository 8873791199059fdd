//! Where a new instruction may stand.

use crate::{Format, Function, Inst, Role, Trait, Value};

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
    let jumps = inst.operands.iter().any(|it| matches!(it.value, Value::Block(_))) && !inst.plays(Role::Phi);
    let is_named_so = name.ends_with("_term") || name.ends_with("TERMINATOR");
    jumps || is_named_so || inst.is(Trait::Branch) || inst.is(Trait::Returns)
}
