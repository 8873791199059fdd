//! Writes edited functions back into the text that they were read from.
//!
//! Users compare the output with their input, so printing is a diff: [`Inst::origin`] says which line each
//! instruction had, and only the lines that an edit concerns are touched.

mod asm;
mod clauses;
mod counts;
mod diff;
mod distances;
mod inline;
mod insertion;
mod labels;
pub(crate) mod lines;
mod locations;
mod mir;
mod modifiers;
mod operands;
mod reach;
mod redefined;

use crate::asm::Distance;
use crate::spec::{CounterId, WaitForm};
use crate::{Error, Field, Format, Function, Inst, Module, Operand, Reg, Result, Rules, Spec, Value};
use lines::{Edits, Lines};

impl Module {
    /// The source with `functions` in place of its own. They have the same order and the same blocks.
    pub fn print(&self, functions: &[Function], spec: &Spec) -> Result<Vec<u8>> {
        self.edited(functions, spec).map_err(|error| self.source.as_written(error))
    }

    fn edited(&self, functions: &[Function], spec: &Spec) -> Result<Vec<u8>> {
        self.source.format.writable()?;
        let pairs = || self.functions.iter().zip(functions);
        if functions.len() != self.functions.len() || pairs().any(|(old, new)| old.blocks.len() != new.blocks.len()) {
            return Err(Error::new("the edited functions do not have the blocks of those that were read"));
        }
        let lines = Lines::new(&self.source)?;
        let edit = |(old, new): (&Function, &Function)| diff::edits(old, new, &lines, &*spec.rules(&old.target)?);
        let each: Vec<Edits> = pairs().map(edit).collect::<Result<_>>()?;
        let mut all: Edits = each.iter().flatten().map(|(&line, edit)| (line, edit.clone())).collect();
        for (function, own) in self.functions.iter().zip(&each) {
            if let Some(inst) = function.insts.iter().find(|inst| own.get(&inst.line) != all.get(&inst.line)) {
                let cause = "several functions run this instruction, and they do not need the same change to it";
                return Err(Error::at(inst.line, cause));
            }
        }
        for (old, new) in pairs().filter(|(old, new)| old.launch != new.launch) {
            all.extend(counts::edits(self, old, new)?);
        }
        labels::name_targets(&self.distances, &lines, &mut all, |_| false);
        self.source.written_with(all)
    }

    /// The source with labels in the place of each distance that the assembler gives a word of its own.
    pub(crate) fn with_labels(&self) -> Result<Vec<u8>> {
        let mut edits = Edits::new();
        let is_literal =
            |it: &Distance| it.sum.as_ref().is_some_and(|it| !crate::size::is_short(Value::Imm(it.constant)));
        labels::name_targets(&self.distances, &Lines::new(&self.source)?, &mut edits, is_literal);
        self.source.written_with(edits)
    }
}

impl Format {
    /// Says why a source in this format cannot be written back, if it cannot.
    pub fn writable(self) -> Result<()> {
        let cause = match self {
            Format::Asm | Format::Mir => return Ok(()),
            Format::Object => "the listing of a code object cannot be rewritten; disassemble it first",
            Format::Listing => {
                "this listing of llvm-objdump cannot be rewritten, as it lacks the data; give the code object"
            }
        };
        Err(Error::new(cause))
    }
}

impl Rules {
    /// The fewest instructions that wait for these counts and for nothing else.
    pub fn wait_insts(&self, counts: &[(CounterId, u8)]) -> Vec<Inst> {
        let mut left: Vec<_> =
            counts.iter().copied().filter(|&(id, count)| count < self.counters[id].capacity).collect();
        left.sort_unstable();
        left.dedup_by_key(|(id, _)| *id);
        let mut insts = Vec::new();
        loop {
            let covered = |form: &WaitForm| left.iter().filter(|&&(id, _)| form.names(id)).count();
            // Of equal forms the spec's first wins, which is the plainest.
            let best = self.waits.iter().rev().filter(|form| covered(form) > 0).max_by_key(|form| covered(form));
            let Some(form) = best else { return insts };
            let mut inst = Inst::new(form.opcode, 0);
            inst.operands.extend(form.opcode.slots.iter().map(|slot| match slot.field {
                Field::Simm16 => Operand::new(slot.field, Value::Imm(form.encode(&left))),
                field => Operand::new(field, Value::Reg(Reg::NULL)),
            }));
            inst.operands.extend(form.opcode.implicit.iter().map(Operand::implicit));
            insts.push(inst);
            left.retain(|&(id, _)| !form.names(id));
        }
    }
}
