//! What the search knows of each instruction, from `model/motion.toml` and the spec.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use strum::VariantNames;
use waitless_ir::spec::{Formula, Text, Version, read_toml};
use waitless_ir::{Class, Field, Inst, Mark, Opcode, Operand, Reg, Result, Rules, Value};

/// The classes of `model/motion.toml`, which explains them.
#[derive(Clone, Copy, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Motion {
    Fixed,
    Ordered,
    Unordered,
    Anchor,
    Hint,
    Hinted,
    SettlesAlu,
    PrivateBytes,
    HidesRegisters,
    KeepsRegisters,
    VectorStep,
    Pipeline,
    SuspectDistance,
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "format")]
    _format: Version,
    classes: BTreeMap<String, Text>,
}

static CLASSES: LazyLock<File> = LazyLock::new(|| {
    read_toml("motion.toml", include_str!("../../model/motion.toml")).unwrap_or_else(|error| panic!("{error}"))
});

/// The classes that are asked of each instruction of every candidate, or of each pair, and so are kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub fixed: bool,
    pub ordered: bool,
    pub unordered: bool,
    pub anchor: bool,
    pub hint: bool,
    pub private_bytes: u8,
    /// Whether it is a wait, a nop or a hint that the search may drop.
    pub is_filler: bool,
    pub is_access: bool,
    pub synchronises: bool,
    pub memories: u8,
    pub written_memories: u8,
}

impl Facts {
    /// Whether one of two accesses may write what the other touches.
    pub fn may_collide(&self, other: &Facts) -> bool {
        self.memories & other.written_memories | self.written_memories & other.memories != 0
    }
}

/// Works out the [`Facts`] of the instructions of one function, and of the functions that are made from it.
pub(crate) struct Classifier<'a> {
    pub rules: &'a Rules,
    formulas: Vec<Formula>,
    known: RefCell<FxHashMap<(Option<u32>, u16), Facts>>,
}

impl<'a> Classifier<'a> {
    pub fn new(rules: &'a Rules) -> Result<Classifier<'a>> {
        let formulas = rules.formulas(Motion::VARIANTS.iter().map(|name| &CLASSES.classes[*name]))?;
        Ok(Classifier { rules, formulas, known: RefCell::default() })
    }

    pub fn value(&self, class: Motion, inst: &Inst) -> i64 {
        self.rules.meaning(inst).value(&self.formulas[class as usize])
    }

    pub fn is(&self, class: Motion, inst: &Inst) -> bool {
        self.value(class, inst) != 0
    }

    pub fn facts(&self, inst: &Inst) -> Facts {
        if self.rules.wait_form(inst).is_some() || inst.origin.is_none() && inst.operands.len() > 1 {
            return self.compute(inst);
        }
        *self.known.borrow_mut().entry((inst.origin, inst.opcode.id)).or_insert_with(|| self.compute(inst))
    }

    fn compute(&self, inst: &Inst) -> Facts {
        let meaning = self.rules.meaning(inst);
        let is_padding = meaning.is(Class::Padding)
            && inst.listed.iter().all(|it| it.reg().is_some_and(|reg| reg.overlaps(Reg::EXEC)));
        let hint = self.is(Motion::Hint, inst) && inst.imm(Field::Simm16).is_some();
        Facts {
            fixed: self.is(Motion::Fixed, inst) || inst.marked(Mark::Kept),
            ordered: self.is(Motion::Ordered, inst),
            unordered: self.is(Motion::Unordered, inst),
            anchor: self.is(Motion::Anchor, inst),
            hint,
            private_bytes: self.value(Motion::PrivateBytes, inst) as u8,
            is_filler: (is_padding || hint || self.rules.wait_form(inst).is_some()) && !inst.marked(Mark::Kept),
            is_access: meaning.is(Class::MemoryOperation),
            synchronises: meaning.is(Class::Synchronises),
            memories: meaning.value(Class::Memories) as u8,
            written_memories: meaning.value(Class::WrittenMemories) as u8,
        }
    }
}

/// The `s_nop` for this many wait states.
pub(crate) fn nop(states: i64) -> Inst {
    let mut nop = Inst::new(Opcode::known("S_NOP"), 0);
    nop.operands.push(Operand::new(Field::Simm16, Value::Imm(states - 1)));
    nop
}

/// The fewest nops for this many wait states.
pub(crate) fn nops(states: i64, rules: &Rules) -> impl Iterator<Item = Inst> {
    let longest = rules.constant(Class::LongestNop).max(1);
    (1..=states).rev().step_by(longest as usize).map(move |left| nop(left.min(longest)))
}
