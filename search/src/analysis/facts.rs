//! What the search knows of each instruction, from `model/motion.toml` and the spec.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use waitless_ir::spec::{Formula, Text, Version, read_toml};
use waitless_ir::{Class, Field, Inst, Mark, Opcode, Operand, Reg, Result, Rules, Value};

const NAMES: [&str; 18] = [
    "fixed",
    "ordered",
    "unordered",
    "clause",
    "anchor",
    "hint",
    "hinted",
    "settles_alu",
    "private_bytes",
    "hides_registers",
    "keeps_registers",
    "pipeline",
    "suspect_distance",
    "vector_step",
    "dual_step",
    "vector_alignment",
    "scalar_alignment",
    "vector_reach",
];
/// How many of them go into [`Facts`].
const FACTS: usize = 13;

#[derive(Deserialize)]
struct File {
    #[serde(rename = "format")]
    _format: Version,
    classes: BTreeMap<String, Text>,
}

static CLASSES: LazyLock<File> = LazyLock::new(|| {
    read_toml("motion.toml", include_str!("../../model/motion.toml")).unwrap_or_else(|error| panic!("{error}"))
});

/// What the search knows of one instruction. `model/motion.toml` and the spec's classes explain the fields.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub fixed: bool,
    pub ordered: bool,
    pub unordered: bool,
    pub clause: u8,
    pub anchor: bool,
    pub hint: bool,
    pub hinted: u8,
    pub settles_alu: bool,
    pub private_bytes: u8,
    pub hides_registers: bool,
    pub keeps_registers: bool,
    pub pipeline: u8,
    pub suspect_distance: u8,
    pub awaits_completion: bool,
    pub may_trap: bool,
    pub lane_wise: bool,
    pub writes_any_lane: bool,
    pub keeps_old_bits: bool,
    /// The registers that other code reads at it, though no operand names them.
    pub shows: Option<Reg>,
    /// Whether it is a wait, a nop or a hint that the search may drop.
    pub is_filler: bool,
    pub is_access: bool,
    pub synchronises: bool,
    pub memories: u8,
    pub written_memories: u8,
    pub route: u8,
    pub overtaken_by: u8,
    /// Whether it touches LDS, and if so whether it is a copy that runs beside the wave.
    pub lds_copy: Option<bool>,
}

impl Facts {
    /// Whether one of two accesses may write what the other touches.
    pub fn may_collide(&self, other: &Facts) -> bool {
        self.memories & other.written_memories | self.written_memories & other.memories != 0
    }
}

/// Works out the [`Facts`] of the instructions of one function, and of the functions that are made from it.
pub(crate) struct Classifier<'a> {
    rules: &'a Rules,
    formulas: Vec<Formula>,
    known: RefCell<FxHashMap<(Option<u32>, u16), Facts>>,
}

impl<'a> Classifier<'a> {
    pub fn new(rules: &'a Rules) -> Result<Classifier<'a>> {
        let formulas = rules.formulas(NAMES.iter().map(|name| &CLASSES.classes[*name]))?;
        Ok(Classifier { rules, formulas, known: RefCell::default() })
    }

    pub fn facts(&self, inst: &Inst) -> Facts {
        match self.rules.wait_form(inst).is_some() || inst.origin.is_none() && inst.operands.len() > 1 {
            true => self.compute(inst),
            false => {
                *self.known.borrow_mut().entry((inst.origin, inst.opcode.id)).or_insert_with(|| self.compute(inst))
            }
        }
    }

    /// By multiples of how many words an operand can move, and within how large a block of registers.
    pub fn freedom(&self, inst: &Inst, reg: Reg) -> (u16, u16) {
        let [step, dual_step, vector_alignment, scalar_alignment, reach] =
            std::array::from_fn(|at| self.rules.meaning(inst).value(&self.formulas[FACTS + at]) as u16);
        let aligned = |most: u16| reg.word_count().next_power_of_two().min(most);
        match Reg::VECTORS.contains(reg) {
            true => (aligned(vector_alignment).max(if inst.dual.is_some() { dual_step } else { step }), reach),
            false => (aligned(scalar_alignment), u16::MAX),
        }
    }

    fn compute(&self, inst: &Inst) -> Facts {
        let (meaning, rules) = (self.rules.meaning(inst), self.rules);
        let [
            fixed,
            ordered,
            unordered,
            clause,
            anchor,
            hint,
            hinted,
            settles_alu,
            private_bytes,
            hides,
            keeps,
            pipeline,
            suspect_distance,
        ]: [i64; FACTS] = std::array::from_fn(|at| meaning.value(&self.formulas[at]));
        let is_padding = meaning.is(Class::Padding)
            && inst.listed.iter().all(|it| it.reg().is_some_and(|reg| reg.overlaps(Reg::EXEC)));
        let is_readable = hint != 0 && inst.imm(Field::Simm16).is_some();
        Facts {
            fixed: fixed != 0 || inst.marked(Mark::Kept),
            ordered: ordered != 0,
            unordered: unordered != 0,
            clause: clause as u8,
            anchor: anchor != 0,
            hint: is_readable,
            hinted: hinted as u8,
            settles_alu: settles_alu != 0,
            private_bytes: private_bytes as u8,
            hides_registers: hides != 0,
            keeps_registers: keeps != 0 || inst.marked(Mark::Kept),
            pipeline: pipeline as u8,
            suspect_distance: suspect_distance as u8,
            awaits_completion: meaning.is(Class::AwaitsCompletion),
            may_trap: meaning.is(Class::MayTrap),
            lane_wise: meaning.is(Class::LaneWise),
            writes_any_lane: meaning.is(Class::WritesAnyLane),
            keeps_old_bits: meaning.is(Class::KeepsOldBits),
            shows: Reg::SGPRS.slice(0, meaning.value(Class::ShownSgprs) as u32),
            is_filler: (is_padding || is_readable || rules.wait_form(inst).is_some()) && !inst.marked(Mark::Kept),
            is_access: meaning.is(Class::MemoryOperation),
            synchronises: meaning.is(Class::Synchronises),
            memories: meaning.value(Class::Memories) as u8,
            written_memories: meaning.value(Class::WrittenMemories) as u8,
            route: meaning.value(Class::Route) as u8,
            overtaken_by: meaning.value(Class::OvertakenBy) as u8,
            lds_copy: meaning.lds_access().map(|access| access.copy),
        }
    }
}

/// The `s_nop` for this many wait states.
pub(crate) fn nop(states: i64) -> Inst {
    let mut nop = Inst::new(Opcode::known("S_NOP"), 0);
    nop.operands.push(Operand::new(Field::Simm16, Value::Imm(states - 1)));
    nop
}
