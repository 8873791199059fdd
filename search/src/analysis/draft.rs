//! Code whose operands are variables, which have yet to get their registers.

use smallvec::SmallVec;
use waitless_ir::semantics::Place;
use waitless_ir::{Field, Inst, Opcode, Operand, Reg, Role, Value};

index_vec::define_index_type! { pub(crate) struct VariableId = u32; }

/// The variables of one operand, a word each.
pub(crate) type Words = SmallVec<[VariableId; 4]>;

/// Registers that can stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum File {
    Scalar,
    Vector,
    Accumulator,
    /// VCC, SCC, M0 and their kin, for which none can.
    Special,
}

impl File {
    pub const NUMBERED: [File; 3] = [File::Scalar, File::Vector, File::Accumulator];

    pub fn of(register: Value) -> File {
        match register {
            Value::Virtual(reg) if reg.vector => File::Vector,
            Value::Reg(reg) => {
                File::NUMBERED.into_iter().find(|it| it.registers().contains(reg)).unwrap_or(File::Special)
            }
            _ => File::Scalar,
        }
    }

    pub fn registers(self) -> Reg {
        [Reg::SGPRS, Reg::VGPRS, Reg::AGPRS, Reg::ALL][self as usize]
    }

    pub fn has_lanes(self) -> bool {
        matches!(self, File::Vector | File::Accumulator)
    }

    /// An aligned register of so many words, which holds the place of the real one in a draft.
    pub fn stand_in(self, words: usize) -> Value {
        Value::Reg(Reg::words(self.registers().first_word(), words as u16))
    }
}

/// One word that some writes and reads must agree on the register of.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable {
    /// Its register in the input. A new one has none, but for the virtual register that it gets before allocation.
    pub home: Option<Place>,
    pub file: File,
    /// Whether it cannot have another: other code sees it, or it stands where no other register can.
    pub is_pinned: bool,
    /// How many instructions write it.
    pub writes: u32,
}

impl Variable {
    pub fn word(&self) -> Option<u16> {
        if let Some(Place::Physical(word)) = self.home { Some(word) } else { None }
    }
}

/// An instruction over variables.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    /// Its registers give the files, the widths and the alignments of its operands.
    pub inst: Inst,
    /// The variables of each operand. A constant has none, and nor has the read of EXEC or MODE that an opcode implies.
    pub words: Vec<Words>,
    /// What is live before it though no operand reads it: for other code, or in lanes that it does not write.
    pub unseen: Vec<VariableId>,
    /// Whether its results must not share a register with its sources.
    pub clobbers: bool,
}

impl Draft {
    pub fn new(inst: Inst, words: Vec<Words>) -> Draft {
        Draft { inst, words, unseen: Vec::new(), clobbers: false }
    }

    /// A copy within a file, which vanishes if both sides get the same registers.
    pub fn copy(to: &[VariableId], from: &[VariableId], file: File, line: u32) -> Draft {
        let (mut inst, source) =
            (Inst::new(Opcode::known("COPY"), line), Operand::new(Field::Other, file.stand_in(to.len())));
        inst.operands.extend([Operand { written: true, ..source }, source]);
        Draft::new(inst, vec![to.into(), from.into()])
    }

    pub fn is_copy(&self) -> bool {
        self.inst.plays(Role::Copy) && self.inst.origin.is_none()
    }

    /// The variables that it may read after it has written a result: the second half of a dual instruction does.
    pub fn read_late(&self) -> impl Iterator<Item = VariableId> + '_ {
        let is_apart =
            |it: &Operand| it.reg().is_some_and(|reg| !self.inst.writes().any(|result| result.overlaps(reg)));
        let operands = self.inst.operands.iter().zip(&self.words).filter(|(it, _)| !it.written);
        operands
            .filter(move |(it, _)| self.clobbers || it.second && is_apart(it))
            .flat_map(|(_, words)| words.iter().copied())
    }

    /// The variables that its operands write, or those that they read.
    pub fn variables(&self, written: bool) -> impl Iterator<Item = VariableId> + '_ {
        let operands = self.inst.operands.iter().zip(&self.words);
        operands.filter(move |(operand, _)| operand.written == written).flat_map(|(_, words)| words.iter().copied())
    }
}
