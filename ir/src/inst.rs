//! One instruction, in the same shape whichever reader made it.

use crate::opcode::Implicit;
use crate::{Field, Opcode, Reg, Role, SlotKind, Trait};
use smallvec::SmallVec;
use std::hash::BuildHasher;

/// A virtual register of SSA MIR, or some of its 16-bit units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Virtual {
    /// Its number.
    pub id: u32,
    /// The first unit meant.
    pub first: u8,
    /// How many units are meant.
    pub units: u8,
    /// Whether each lane has a value of its own.
    pub vector: bool,
}

/// What an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// A physical register.
    Reg(Reg),
    /// A virtual register.
    Virtual(Virtual),
    /// A constant. A floating-point one is given by its pattern, or as a symbol if its width is not known.
    Imm(i64),
    /// A block of MIR, by its number.
    Block(u32),
    /// Text that only the linker or a later pass gives a value: equal text, equal hash.
    Symbol(u64),
}

impl Value {
    /// The value that stands for `text`.
    pub fn symbol(text: &str) -> Value {
        Value::Symbol(hash(text))
    }
}

pub(crate) fn hash(text: &str) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(text)
}

/// An operand with its role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// What it is.
    pub value: Value,
    /// Its role.
    pub field: Field,
    /// Whether the instruction writes it; otherwise it reads it.
    pub written: bool,
    /// Whether it is the old value of a result.
    pub tied: bool,
    /// Whether it belongs to the second half of a dual instruction.
    pub second: bool,
    /// Whether M0 or an image's descriptor picks the register, so that the value is only the range in which it lies.
    pub indexed: bool,
    /// Whether MIR says that its value does not matter.
    pub undef: bool,
    /// Whether assembly names it as a lane mask, which has one bit for each lane of the wave.
    pub is_mask: bool,
}

impl Operand {
    /// An operand that is read.
    pub fn new(field: Field, value: Value) -> Operand {
        Operand {
            value,
            field,
            written: false,
            tied: false,
            second: false,
            indexed: false,
            undef: false,
            is_mask: false,
        }
    }

    pub(crate) fn implicit(&Implicit { reg, written }: &Implicit) -> Operand {
        Operand { written, ..Operand::new(Field::Implicit, Value::Reg(reg)) }
    }

    /// The physical register, unless it is something else or `null`.
    #[inline]
    pub fn reg(&self) -> Option<Reg> {
        match self.value {
            Value::Reg(reg) if reg != Reg::NULL => Some(reg),
            _ => None,
        }
    }
}

/// The ordering of an atomic access or fence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Ordering {
    #[default]
    Plain,
    Monotonic,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

/// The threads that an atomic access or fence synchronises with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
#[allow(missing_docs)]
pub enum Scope {
    #[default]
    Singlethread,
    Wavefront,
    Workgroup,
    Cluster,
    Agent,
    System,
}

/// An alias scope, by the numbers of its nodes of metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AliasScope {
    pub(crate) domain: u32,
    pub(crate) scope: u32,
}

/// What MIR's memory operands say about an access, or its operands about a fence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    /// One bit for each of LLVM's address spaces that is named; spaces above 30 share bit 31.
    pub spaces: u32,
    /// The strongest ordering.
    pub ordering: Ordering,
    /// The widest scope.
    pub scope: Scope,
    /// Whether it orders only its own address space.
    pub one_space: bool,
    /// Whether it is volatile.
    pub volatile: bool,
    /// Whether it is marked as non-temporal, or as the last use of its bytes.
    pub streaming: bool,
    /// Whether it is marked as the last use of its bytes, after which a cache may drop them unwritten.
    pub last_use: bool,
    /// Whether it is atomic, though it orders nothing.
    pub unordered: bool,
    /// Whether the memory never changes.
    pub invariant: bool,
    /// How many bytes it is said to touch; the largest number if that is not known.
    pub bytes: u32,
    /// The alignment in bytes, or 0 if it is not given.
    pub align: u32,
    /// A hash of the IR pointer, or 0 if there is none.
    pub pointer: u64,
    /// Its tag for type-based alias analysis, or 0.
    pub type_tag: u32,
    /// Whether the module has `noalias` parameters, which its pointer may stem from.
    pub may_be_restrict: bool,
    /// The alias scopes that it is in.
    pub scopes: Vec<AliasScope>,
    /// The alias scopes that it does not touch.
    pub noalias: Vec<AliasScope>,
    /// A hash of each place that it names with its offset, and of each other flag or kind of metadata.
    pub other_claims: Vec<u64>,
    /// Of an access that is made of others: their lines, whose memory operands it is printed with.
    pub lines: Vec<u32>,
}

impl Memory {
    /// The bit of LLVM's generic address space.
    pub const GENERIC: u32 = 1 << 0;
    /// That of GDS.
    pub const GDS: u32 = 1 << 2;
    /// That of LDS.
    pub const LDS: u32 = 1 << 3;
    /// That of scratch.
    pub const PRIVATE: u32 = 1 << 5;
    /// Those of memory that never changes.
    pub const CONSTANT: u32 = 1 << 4 | 1 << 6;
    /// Those that `global_*` instructions can reach.
    pub const GLOBAL: u32 = 1 << 1 | Memory::CONSTANT;

    /// Whether alias scopes say that the two never touch the same bytes, by the rule of LLVM's language reference.
    pub fn is_apart_from(&self, other: &Memory) -> bool {
        let excludes = |this: &Memory, other: &Memory| {
            let in_domain = |domain| this.scopes.iter().filter(move |scope| scope.domain == domain);
            this.scopes.iter().any(|own| in_domain(own.domain).all(|scope| other.noalias.contains(scope)))
        };
        excludes(self, other) || excludes(other, self)
    }
}

/// Something that holds where an instruction stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Mark {
    /// It comes from inline assembly.
    InlineAsm,
    /// It is inside a MIR bundle.
    Bundled,
    /// `s_setvskip` may skip it.
    MaySkip,
    /// Expert scheduling mode may be on.
    Expert,
    /// It is a FLAT access that is assumed not to reach LDS.
    AssumedGlobal,
    /// It stands for the start of the function, or the return from a call.
    Entry,
    /// As `Entry`, where other code has run before.
    Caller,
    /// A scheduling barrier stands directly before it.
    Pinned,
    /// Something other than a branch names its place, or a symbol changes its meaning there.
    Anchored,
    /// Its text names all of VCC as a lane mask.
    WideMask,
    /// Its text names a lane mask of 32 bits.
    NarrowMask,
    /// It stands for text that could not be read, and may do anything. Its function lists it as unsupported.
    Opaque,
    /// It is an image instruction whose text names no more address registers than any such has.
    ShortestAddress,
    /// It makes the address of the entry for its [`Inst::destination`] in the global offset table.
    OffsetTable,
    /// A change must leave it where it is, and as it is.
    Kept,
    /// It has a modifier that makes it depend on its neighbours, or one of which nothing is known.
    HasStrangeModifier,
    /// A spec has named it, and lent it the opcode of another instruction. What it computes is not known.
    Borrowed,
    /// It has a symbol whose value depends on where it stands.
    Relative,
    /// It is an access of assembly that its compiler knows to be neither atomic nor volatile.
    Plain,
    /// It computes an address within its function or jumps to one, and the reader has followed that.
    Computed,
    /// Repair has added or changed it for a violation.
    ForViolation,
    /// The same for a warning.
    ForWarning,
    /// The same for a violation that needs xnack to be on.
    ForXnack,
    /// The same for accesses to LDS that are not shown to be apart.
    ForOverlap,
}

/// Code that an instruction calls, or whose address it makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    /// A function of the input, by its place in [`crate::Function::callees`].
    Inside(u32),
    /// A symbol that the input does not define.
    Outside,
}

/// An instruction.
#[derive(Clone, Debug)]
pub struct Inst {
    /// Its opcode; of a dual instruction, that of the first half.
    pub opcode: &'static Opcode,
    /// The opcode of the second half of a dual instruction.
    pub dual: Option<&'static Opcode>,
    /// Explicit operands first, then implicit ones. Assembly leaves out the constants that it does not write.
    pub operands: SmallVec<[Operand; 5]>,
    /// The implicit operands that MIR lists beyond those of the opcode, such as the tuple around a register.
    pub listed: Box<[Operand]>,
    /// What is known of the memory that it touches.
    pub memory: Option<Box<Memory>>,
    /// Its line in the source, counted from 1.
    pub line: u32,
    /// Its index in the function as it was read; none if it has been added since.
    pub origin: Option<u32>,
    /// Where it leads, if it is a call whose callee is known.
    pub destination: Option<Destination>,
    /// One bit for each flag of MIR, such as `nsz`, by which later passes may take liberties with it.
    pub liberties: u16,
    marks: u32,
}

impl Inst {
    /// An instruction without operands.
    pub fn new(opcode: &'static Opcode, line: u32) -> Inst {
        let (operands, listed) = Default::default();
        Inst {
            opcode,
            dual: None,
            operands,
            listed,
            memory: None,
            line,
            origin: None,
            destination: None,
            liberties: 0,
            marks: 0,
        }
    }

    /// An instruction with the explicit operands that `given` has for their roles. The constants that it lacks are 0.
    pub fn build(opcode: &'static Opcode, line: u32, given: &[(Field, Value)], wave_size: u32) -> Option<Inst> {
        let mut inst = Inst::new(opcode, line);
        for slot in &opcode.slots {
            match given.iter().find(|&&(field, _)| field == slot.field) {
                Some(&(field, value)) => {
                    inst.operands.push(Operand { written: slot.kind == SlotKind::Result, ..Operand::new(field, value) })
                }
                None if slot.kind == SlotKind::Immediate => {}
                None => return None,
            }
        }
        inst.operands.extend(opcode.implicit.iter().map(Operand::implicit));
        crate::semantics::resize_masks(&mut inst, wave_size);
        Some(inst)
    }

    /// What stands for the start of a function, where other code has run before or not.
    pub fn entry(after_caller: bool) -> Inst {
        let mut inst = Inst::new(Opcode::known("KILL"), 0);
        inst.mark(Mark::Entry);
        inst.mark_if(Mark::Caller, after_caller);
        inst
    }

    /// What stands for text that could not be read.
    pub(crate) fn opaque(line: u32) -> Inst {
        Inst { marks: 1 << Mark::Opaque as u32, ..Inst::new(Opcode::known("KILL"), line) }
    }

    /// The same instruction on another line.
    pub fn on_line(self, line: u32) -> Inst {
        Inst { line, ..self }
    }

    /// Makes `second` the second half of this instruction.
    pub(crate) fn join(&mut self, second: Inst) {
        self.dual = Some(second.opcode);
        self.marks |= second.marks;
        self.operands.extend(second.operands.into_iter().map(|operand| Operand { second: true, ..operand }));
    }

    /// The operations that it does: itself, or the two halves of a dual instruction, each as an instruction of its own.
    pub fn parts(&self) -> SmallVec<[Inst; 2]> {
        let half = |opcode, is_second| {
            let mut half = Inst { opcode, dual: None, ..self.clone() };
            half.operands.retain(|it| it.second == is_second);
            half.operands.iter_mut().for_each(|it| it.second = false);
            half
        };
        [half(self.opcode, false)].into_iter().chain(self.dual.map(|opcode| half(opcode, true))).collect()
    }

    /// Whether a modifier, such as `d16`, is among the words of its assembly that no field holds.
    pub fn says(&self, modifier: &str) -> bool {
        self.operands.iter().any(|it| it.value == Value::symbol(modifier))
    }

    /// Whether its opcode has a property.
    #[inline]
    pub fn is(&self, wanted: Trait) -> bool {
        self.opcode.is(wanted)
    }

    /// Whether it is one of the special opcodes.
    #[inline]
    pub fn plays(&self, role: Role) -> bool {
        self.opcode.role == role
    }

    /// Whether it is a branch or a call.
    pub(crate) fn jumps(&self) -> bool {
        self.is(Trait::Branch) || self.is(Trait::Call)
    }

    /// Whether it is a scalar addition, such as makes an address from the program counter.
    pub(crate) fn adds(&self) -> bool {
        matches!(self.opcode.role, Role::ScalarAdd | Role::AddPc)
    }

    /// Whether it carries a mark.
    #[inline]
    pub fn marked(&self, mark: Mark) -> bool {
        self.marks >> mark as u32 & 1 == 1
    }

    /// Gives it a mark.
    pub fn mark(&mut self, mark: Mark) {
        self.marks |= 1 << mark as u32;
    }

    /// Gives it a mark if something holds, and else leaves its marks as they are.
    pub(crate) fn mark_if(&mut self, mark: Mark, holds: bool) {
        self.marks |= u32::from(holds) << mark as u32;
    }

    /// Takes a mark away.
    pub fn unmark(&mut self, mark: Mark) {
        self.marks &= !(1 << mark as u32);
    }

    /// The first operand with this role.
    pub fn operand(&self, field: Field) -> Option<&Operand> {
        self.operands.iter().find(|operand| operand.field == field)
    }

    /// The constant with this role.
    pub fn imm(&self, field: Field) -> Option<i64> {
        match self.operand(field)?.value {
            Value::Imm(value) => Some(value),
            _ => None,
        }
    }

    /// Refuses a count or other 16-bit constant that does not fit. The bits above it may all be set, as they are in
    /// the complement of a mask.
    pub(crate) fn with_encodable_constant(self) -> Result<Inst, String> {
        let fits = |value: i64| (-0x1_0000..=0xffff).contains(&value) || value >> 16 == 0xffff;
        match self.imm(Field::Simm16) {
            Some(value) if !fits(value) => Err(format!("{value} does not fit into the instruction's 16 bits")),
            _ => Ok(self),
        }
    }

    /// The physical register with this role.
    pub fn reg(&self, field: Field) -> Option<Reg> {
        self.operand(field)?.reg()
    }

    /// Sets or adds the constant with this role.
    pub fn set_imm(&mut self, field: Field, value: i64) {
        match self.operands.iter_mut().find(|operand| operand.field == field) {
            Some(operand) => operand.value = Value::Imm(value),
            None => self.operands.push(Operand::new(field, Value::Imm(value))),
        }
    }

    /// The physical registers that it reads.
    pub fn reads(&self) -> impl Iterator<Item = Reg> + '_ {
        self.operands.iter().filter(|operand| !operand.written).filter_map(Operand::reg)
    }

    /// The physical registers that it writes.
    pub fn writes(&self) -> impl Iterator<Item = Reg> + '_ {
        self.operands.iter().filter(|operand| operand.written).filter_map(Operand::reg)
    }

    /// Whether it is the same operation on the same operands, wherever it stands.
    pub fn same_as(&self, other: &Inst) -> bool {
        let meaning = |operand: &Operand| (operand.field, operand.value, operand.written);
        (self.opcode, self.dual) == (other.opcode, other.dual)
            && self.operands.iter().map(meaning).eq(other.operands.iter().map(meaning))
    }
}
