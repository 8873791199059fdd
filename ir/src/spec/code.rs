//! Expressions with their names looked up, and their evaluation.
//!
//! An expression is evaluated in three steps: the target is folded in when it is compiled, the opcode once for each
//! opcode that occurs, and what is left, usually nothing, for each instruction.

use super::expr::Operator;
use super::select::Selector;
use crate::{Field, Function, Inst, Mark, Opcode, Reg, Role, Trait, Value};
use std::sync::Arc;
use wildmatch::WildMatch;

/// An instruction in its place.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    /// The instruction.
    pub inst: &'a Inst,
    pub place: Option<(&'a Function, usize)>,
}

impl<'a> Site<'a> {
    /// The instructions before it in its block, nearest first.
    pub(crate) fn earlier(self) -> impl Iterator<Item = Site<'a>> {
        self.place.into_iter().flat_map(|(function, index)| {
            (function.blocks[function.block_of(index)].insts.start..index)
                .rev()
                .map(|at| Site { inst: &function.insts[at], place: Some((function, at)) })
        })
    }
}

/// A fact about one instruction that needs no argument.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Attribute {
    Ordering,
    Scope,
    OneSpace,
    Volatile,
    Invariant,
    Spaces,
    Pointer,
    /// Whether it writes a register that it also reads.
    OverwritesSource,
    /// How many instructions with its opcode stand in a row up to here, in its block.
    Run,
    /// Whether it was not in the input. The printer ends a clause before such an instruction.
    Added,
}

#[derive(Clone, Debug)]
pub(crate) enum Code {
    Const(i64),
    /// A feature that the lint leaves open.
    Open,
    Trait(Trait),
    Pattern(Arc<WildMatch>, bool),
    OpcodeKey,
    Passes(Arc<str>),
    Has(Field),
    HasBlock,
    Field(Field),
    Mark(Mark),
    Attribute(Attribute),
    Count(Arc<Selector>),
    Width(Arc<Selector>),
    /// Whether the two pick a common register.
    Overlaps(Arc<[Selector; 2]>),
    /// The number of the first VGPR that this picks, or -1.
    VgprNumber(Arc<Selector>),
    /// Whether this picks the last allocated VGPR, where they are allocated in blocks of this many.
    EndsAllocation(Arc<Selector>, u16),
    /// Whether its assembly has this modifier, which is kept as text.
    Says(Value),
    /// A class, by its number: folding an opcode into it is done once.
    Class(usize, Arc<Code>),
    Binary(Operator, Arc<[Code; 2]>),
    If(Arc<[Code; 3]>),
}

/// An expression from outside the spec, such as a latency model's.
#[derive(Clone, Debug)]
pub struct Formula(pub(crate) Code);

impl Code {
    pub fn constant(&self) -> Option<i64> {
        if let Code::Const(value) = self { Some(*value) } else { None }
    }

    pub fn binary(operator: Operator, left: Code, right: Code) -> Code {
        match (operator, left.constant(), right.constant()) {
            (_, Some(left), Some(right)) => Code::Const(operator.apply(left, right)),
            (Operator::And, Some(0), _) | (Operator::And, _, Some(0)) => Code::Const(0),
            (Operator::Or, Some(value), _) | (Operator::Or, _, Some(value)) if value != 0 => Code::Const(1),
            (Operator::And | Operator::Or, Some(_), _) => right.truth(),
            (Operator::And | Operator::Or, _, Some(_)) => left.truth(),
            _ => Code::Binary(operator, Arc::new([left, right])),
        }
    }

    fn truth(self) -> Code {
        use Operator::{And, Eq, Ge, Gt, Le, Lt, Ne, Or};
        match self {
            Code::Binary(And | Or | Eq | Ne | Lt | Le | Gt | Ge, _) | Code::Mark(_) | Code::Trait(_) => self,
            _ => Code::Binary(Ne, Arc::new([self, Code::Const(0)])),
        }
    }

    pub fn choice(condition: Code, then: Code, otherwise: Code) -> Code {
        match condition.constant() {
            Some(0) => otherwise,
            Some(_) => then,
            None if then.constant().is_some() && then.constant() == otherwise.constant() => then,
            None => Code::If(Arc::new([condition, then, otherwise])),
        }
    }

    /// Folds in what the opcode decides. `classes` remembers the classes that are done.
    pub fn for_opcode(&self, opcode: &Opcode, classes: &mut Vec<Option<Code>>) -> Code {
        match self {
            Code::Trait(_) | Code::Pattern(..) | Code::OpcodeKey | Code::Passes(_) | Code::Has(_) => {
                Code::Const(self.of_opcode(opcode))
            }
            // Assembly can give modifiers to a VOP3 opcode whose form in the tables has no operand for them.
            Code::Field(Field::Src0Modifiers | Field::Src1Modifiers | Field::Src2Modifiers)
                if opcode.is(Trait::Vop3) =>
            {
                self.clone()
            }
            Code::Field(field) if !opcode.has(*field) => Code::Const(0),
            Code::Mark(Mark::Entry | Mark::Caller) if opcode.role != Role::Kill => Code::Const(0),
            Code::Attribute(Attribute::OverwritesSource | Attribute::Run | Attribute::Added) => self.clone(),
            Code::Attribute(_)
                if !(opcode.is(Trait::Loads) || opcode.is(Trait::Stores) || opcode.is(Trait::Pseudo)) =>
            {
                Code::Const(0)
            }
            Code::Class(index, code) => {
                classes.resize(classes.len().max(index + 1), None);
                let done = classes[*index].clone().unwrap_or_else(|| code.for_opcode(opcode, classes));
                classes[*index].get_or_insert(done).clone()
            }
            Code::Binary(operator, parts) => match (operator, parts[0].for_opcode(opcode, classes)) {
                (Operator::And, Code::Const(0)) => Code::Const(0),
                (_, left) => Code::binary(*operator, left, parts[1].for_opcode(opcode, classes)),
            },
            Code::If(parts) => {
                let [condition, then, otherwise] = parts.each_ref().map(|part| part.for_opcode(opcode, classes));
                Code::choice(condition, then, otherwise)
            }
            _ => self.clone(),
        }
    }

    fn of_opcode(&self, opcode: &Opcode) -> i64 {
        match self {
            Code::Trait(wanted) => opcode.is(*wanted).into(),
            Code::Pattern(pattern, whole) => pattern.matches(if *whole { opcode.name } else { opcode.stem }).into(),
            Code::Passes(family) => opcode.passes(family).unwrap_or(1).into(),
            Code::Has(field) => opcode.has(*field).into(),
            _ => crate::inst::hash(opcode.stem) as i64,
        }
    }

    #[inline]
    pub fn eval(&self, site: Site) -> i64 {
        if let Code::Const(value) = self { *value } else { self.compute(site) }
    }

    fn compute(&self, site: Site) -> i64 {
        let inst = site.inst;
        match self {
            Code::Const(value) => *value,
            Code::Open => 1,
            Code::Trait(_) | Code::Pattern(..) | Code::OpcodeKey | Code::Passes(_) | Code::Has(_) => {
                self.of_opcode(inst.opcode)
            }
            Code::HasBlock => inst.operands.iter().any(|it| matches!(it.value, Value::Block(_))).into(),
            Code::Field(field) => inst.imm(*field).unwrap_or(0),
            Code::Mark(mark) => inst.marked(*mark).into(),
            Code::Attribute(attribute) => attribute.of(site),
            Code::Count(selector) => selector.regs(inst).count() as i64,
            Code::Width(selector) => selector.width(inst).into(),
            Code::Overlaps(pair) => {
                pair[0].regs(inst).any(|this| pair[1].regs(inst).any(|that| this.overlaps(that))).into()
            }
            Code::VgprNumber(selector) => selector.regs(inst).find_map(vgpr_number).map_or(-1, i64::from),
            Code::EndsAllocation(selector, block) => {
                selector.regs(inst).any(|reg| ends_allocation(reg, *block, site)).into()
            }
            Code::Says(word) => inst.operands.iter().any(|it| it.field == Field::Other && it.value == *word).into(),
            Code::Class(_, code) => code.eval(site),
            Code::Binary(operator, parts) => match (operator, parts[0].eval(site)) {
                (Operator::And, 0) => 0,
                (Operator::Or, left) if left != 0 => 1,
                (_, left) => operator.apply(left, parts[1].eval(site)),
            },
            Code::If(parts) => parts[if parts[0].eval(site) != 0 { 1 } else { 2 }].eval(site),
        }
    }
}

impl Attribute {
    fn of(self, site: Site) -> i64 {
        let inst = site.inst;
        match (self, &inst.memory) {
            (Attribute::OverwritesSource, _) => {
                let keeps_half = inst.is(Trait::TiedUnread) && inst.opcode.has(Field::Old);
                (keeps_half || inst.writes().any(|written| inst.reads().any(|read| read.overlaps(written)))).into()
            }
            (Attribute::Run, _) => {
                let issued = site.earlier().filter(|other| !other.inst.is(Trait::Meta));
                1 + issued.take_while(|other| other.inst.opcode == inst.opcode).take(63).count() as i64
            }
            (Attribute::Added, _) => inst.origin.is_none().into(),
            (_, None) => 0,
            (Attribute::Ordering, Some(memory)) => memory.ordering as i64,
            (Attribute::Scope, Some(memory)) => memory.scope as i64,
            (Attribute::OneSpace, Some(memory)) => memory.one_space.into(),
            (Attribute::Volatile, Some(memory)) => memory.volatile.into(),
            (Attribute::Invariant, Some(memory)) => memory.invariant.into(),
            (Attribute::Spaces, Some(memory)) => memory.spaces.into(),
            (Attribute::Pointer, Some(memory)) => memory.pointer as i64,
        }
    }
}

fn vgpr_number(reg: Reg) -> Option<u16> {
    Reg::VGPRS.contains(reg).then(|| reg.first_word() - Reg::VGPRS.first_word())
}

/// Whether `reg` is the last VGPR of a block, with nothing to show that the next one is allocated.
fn ends_allocation(reg: Reg, block: u16, site: Site) -> bool {
    let Some(number) = vgpr_number(reg) else { return false };
    let next_is_allocated = |(function, _): (&Function, usize)| {
        let above = reg.shifted(1).through(Reg::VGPRS);
        let mut regs = function.insts.iter().flat_map(|inst| &inst.operands).filter(|it| !it.indexed);
        function.launch.vgprs.is_some_and(|count| count > u32::from(number) + 1)
            || regs.any(|operand| operand.reg().is_some_and(|used| used.overlaps(above)))
    };
    number % block == block - 1 && !site.place.is_some_and(next_is_allocated)
}
