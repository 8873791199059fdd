//! Splits blocks into the units that the search places, and says which units must keep their order.
//!
//! A unit is an instruction, or a run of them that must stay together: a clause, a bundle, inline assembly, or an
//! `s_getpc` with the additions that measure from it. Waits, nops and hints between units belong to none. The search
//! drops them and derives its own.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;
use waitless_ir::spec::{Formula, Text, Version, read_toml};
use waitless_ir::{Field, Function, Inst, Mark, Operand, Reg, Result, Rules, Site, Value};

/// How many instructions after an anchor may measure from it.
const ANCHOR_REACH: usize = 8;
const NAMES: [&str; 16] = [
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
    "vector_step",
    "dual_step",
    "vector_alignment",
    "scalar_alignment",
    "vector_reach",
];
/// How many of them go into [`Facts`].
const FACTS: usize = 11;

#[derive(Deserialize)]
struct File {
    #[serde(rename = "format")]
    _format: Version,
    classes: BTreeMap<String, Text>,
}

static CLASSES: LazyLock<File> = LazyLock::new(|| {
    read_toml("motion.toml", include_str!("../model/motion.toml")).unwrap_or_else(|error| panic!("{error}"))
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
    pub lane_wise: bool,
    pub writes_any_lane: bool,
    pub keeps_old_bits: bool,
    /// The registers that other code reads at it, though no operand names them.
    pub shows: Option<Reg>,
    /// Whether it is a wait, a nop or a hint.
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
            std::array::from_fn(|at| self.formulas[FACTS + at].value(Site::alone(inst)) as u16);
        let aligned = |most: u16| reg.word_count().next_power_of_two().min(most);
        match Reg::VECTORS.contains(reg) {
            true => (aligned(vector_alignment).max(if inst.dual.is_some() { dual_step } else { step }), reach),
            false => (aligned(scalar_alignment), u16::MAX),
        }
    }

    fn compute(&self, inst: &Inst) -> Facts {
        let (site, rules) = (Site::alone(inst), self.rules);
        let [fixed, ordered, unordered, clause, anchor, hint, hinted, settles_alu, private_bytes, hides, keeps]: [i64;
            FACTS] = std::array::from_fn(|at| self.formulas[at].value(site));
        let is = |class: &str| rules.named_value(class, site).is_some_and(|value| value != 0);
        let is_padding = rules.holds(rules.classes.padding, site)
            && inst.listed.iter().all(|it| it.reg().is_some_and(|reg| reg.overlaps(Reg::EXEC)));
        let is_readable = hint != 0 && inst.imm(Field::Simm16).is_some();
        Facts {
            fixed: fixed != 0,
            ordered: ordered != 0,
            unordered: unordered != 0,
            clause: clause as u8,
            anchor: anchor != 0,
            hint: is_readable,
            hinted: hinted as u8,
            settles_alu: settles_alu != 0,
            private_bytes: private_bytes as u8,
            hides_registers: hides != 0,
            keeps_registers: keeps != 0,
            lane_wise: is("lane_wise"),
            writes_any_lane: is("writes_any_lane"),
            keeps_old_bits: is("keeps_old_bits"),
            shows: rules.named_value("shown_sgprs", site).and_then(|it| Reg::SGPRS.slice(0, it as u32)),
            is_filler: is_padding || is_readable || rules.wait_form(inst).is_some(),
            is_access: rules.holds(rules.classes.memory_operation, site),
            synchronises: rules.holds(rules.classes.synchronises, site),
            memories: rules.value(rules.classes.memories, site) as u8,
            written_memories: rules.value(rules.classes.written_memories, site) as u8,
            route: rules.value(rules.classes.route, site) as u8,
            overtaken_by: rules.value(rules.classes.overtaken_by, site) as u8,
            lds_copy: rules.lds_access(site).map(|access| access.copy),
        }
    }
}

/// Instructions that are placed as one.
#[derive(Clone, Debug)]
pub(crate) struct Unit {
    /// The waits, nops and hints that stood before it.
    pub fillers: Range<usize>,
    /// Its instructions. The last unit of a block has none, unless the block ends in a branch.
    pub insts: Range<usize>,
    /// Whether nothing may cross it.
    pub is_fixed: bool,
}

/// The units of a block, given the facts of its instructions. The last of them stays last.
pub(crate) fn units(function: &Function, block: usize, facts: &[Facts], move_pinned: bool) -> Vec<Unit> {
    let (range, insts) = (function.blocks[block].insts.clone(), &function.insts);
    let facts = |at: usize| &facts[at - range.start];
    let is_mir = function.blocks[block].label.is_some();
    let is_written = |at: usize| insts[at].marked(Mark::InlineAsm) && (is_mir || !move_pinned);
    let is_tied = |at: usize| is_written(at) || insts[at].marked(Mark::Bundled);
    let (mut found, mut start, mut at) = (Vec::<Unit>::new(), range.start, range.start);
    while at < range.end {
        if facts(at).is_filler && !is_tied(at) {
            at += 1;
            continue;
        }
        let (first, mut end) = (at, at + 1);
        while at < end {
            let later = at + 1..range.end;
            let issued = later.clone().filter(|&next| !insts[next].is(waitless_ir::Trait::Meta));
            let has_symbol = |&next: &usize| insts[next].operands.iter().any(|it| matches!(it.value, Value::Symbol(_)));
            let measuring = later.clone().take(if facts(at).anchor { ANCHOR_REACH } else { 0 }).filter(has_symbol);
            // Two bundles in a row have a line between them, which closes the one and opens the other.
            let is_joined = |&next: &usize| {
                is_written(at) && is_written(next)
                    || is_tied(at) && is_tied(next) && insts[next].line <= insts[at].line + 1
            };
            let members = issued.take(facts(at).clause.into()).chain(measuring).chain(later.take(1).filter(is_joined));
            end = members.fold(end, |end, member| end.max(member + 1));
            at += 1;
        }
        let is_fixed = (first..end).any(|at| facts(at).fixed && !facts(at).hint || is_written(at))
            || insts[first..end].iter().flat_map(|inst| &inst.operands).any(|operand| operand.indexed);
        found.push(Unit { fillers: start..first, insts: first..end, is_fixed });
        start = end;
    }
    let stops = function.blocks[block].successors.is_empty() && range.clone().last().is_some_and(|at| facts(at).fixed);
    let ends_itself = function.blocks[block].taken.is_some() || stops;
    match found.last_mut().filter(|_| ends_itself && start == range.end) {
        Some(last) => last.is_fixed = true,
        None => found.push(Unit { fillers: start..range.end, insts: range.end..range.end, is_fixed: true }),
    }
    if !move_pinned && insts[range.clone()].iter().any(|inst| inst.marked(Mark::Pinned)) {
        found.iter_mut().for_each(|unit| unit.is_fixed = true);
    }
    found
}

/// The registers of an instruction in whole words, each with whether it is written.
pub(crate) fn registers(inst: &Inst) -> impl Iterator<Item = (Reg, bool)> + '_ {
    inst.operands.iter().chain(&inst.listed).filter_map(|operand| Some((operand.reg()?.aligned(1), operand.written)))
}

/// Whether MIR's memory operands say that a write of one plain access cannot reach the other.
pub(crate) fn are_told_apart(pair: [(&Inst, &Facts); 2]) -> bool {
    let is_constant = |(inst, facts): (&Inst, &Facts)| {
        facts.written_memories == 0 && inst.memory.as_deref().is_some_and(|it| it.invariant)
    };
    let memories = pair[0].0.memory.as_deref().zip(pair[1].0.memory.as_deref());
    pair.into_iter().any(is_constant) || memories.is_some_and(|(this, that)| this.is_apart_from(that))
}

/// Whether two accesses that no other lane can meet lie at different offsets from the same registers.
///
/// If those are written in between, that write keeps the two in order.
pub(crate) fn lie_apart([this, that]: [(&Inst, &Facts); 2]) -> bool {
    let is_base = |it: &&Operand| !it.written && ![Field::Vdata, Field::Offset, Field::Cpol].contains(&it.field);
    let base = |inst: &Inst| inst.operands.iter().filter(is_base).map(|it| (it.field, it.value)).collect::<Vec<_>>();
    let offset = |inst: &Inst| inst.operand(Field::Offset).map_or(Some(0), |_| inst.imm(Field::Offset));
    let ends_before = |first: (&Inst, &Facts), second: (&Inst, &Facts)| {
        offset(first.0).zip(offset(second.0)).is_some_and(|it| it.0 + i64::from(first.1.private_bytes) <= it.1)
    };
    this.1.private_bytes > 0
        && that.1.private_bytes > 0
        && (ends_before(this, that) || ends_before(that, this))
        && base(this.0) == base(that.0)
}

/// Whether two instructions could be told from each other's order through memory, or by another wave.
pub(crate) fn keep_order(pair: [(&Inst, &Facts); 2], plain_accesses: bool) -> bool {
    let [this, that] = pair.map(|it| it.1);
    if !(this.is_access || this.ordered) || !(that.is_access || that.ordered) {
        return false;
    }
    if this.ordered || that.ordered || this.synchronises || that.synchronises {
        return true;
    }
    // Two loads that look plain may be atomic, and those of one address must not see its values out of order.
    let may_meet = this.may_collide(that)
        || this.memories & that.memories != 0 && !plain_accesses && !this.unordered && !that.unordered;
    may_meet && !are_told_apart(pair) && !(plain_accesses && lie_apart(pair))
}
