//! Numbers that are distances between two places of the code, and that have to follow when the code changes.
//!
//! The reader takes their values out of the instructions, so that the same jump reads alike over any distance.

use super::code::Line;
use super::computed::Computed;
use crate::{Field, Function, Mark, Opcode, Trait, Value};
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// An operand that leads to a line by a number of bytes or words, where a label could stand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Distance {
    pub line: u32,
    /// Which of its operands it is, counted from 0.
    pub operand: usize,
    pub target: u32,
    /// None for a branch.
    pub sum: Option<Sum>,
}

/// How a constant goes into an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sum {
    /// The line behind which the distance starts.
    pub base: u32,
    pub constant: i64,
    /// The distance, or its negative if the address falls as the constant grows.
    pub share: i64,
    pub is_negated: bool,
}

/// What a function's jumps rest on.
#[derive(Default)]
pub(super) struct Followed {
    pub distances: Vec<Distance>,
    /// The lines whose distances are known to serve only its jumps.
    pub lines: Vec<u32>,
}

fn position(line: &Line, field: Field) -> usize {
    line.inst.opcode.slots.iter().position(|it| it.field == field).unwrap_or(0)
}

impl Followed {
    /// `numeric` has each branch that gives a number, with its target.
    pub fn new(lines: &[Line], computed: &Computed, numeric: impl Iterator<Item = (usize, usize)>) -> Followed {
        let number = |at: usize| lines[at].inst.line;
        let branch = |(at, target): (usize, usize)| {
            let target = lines.get(target)?.inst.line;
            Some(Distance { line: number(at), operand: position(&lines[at], Field::Simm16), target, sum: None })
        };
        let mut distances = numeric.filter_map(branch).collect_vec();
        let mut followed = distances.iter().map(|it| it.line).collect_vec();
        for (address, &target) in computed.aims.iter().filter(|(address, _)| computed.is_private(address)) {
            let Some(knob) = address.knob else { continue };
            followed.push(number(knob.line));
            let start = lines[address.base].place.map(|it| it + super::addresses::COUNTER_BYTES);
            let Some((constant, start)) = lines[knob.line].inst.imm(knob.field).zip(start) else { continue };
            let bytes = address.place.wrapping_sub(start).cast_signed();
            let (share, is_negated) = (if knob.is_negated { -bytes } else { bytes }, knob.is_negated);
            let sum = Some(Sum { base: number(address.base), constant: (constant as i32).into(), share, is_negated });
            let operand = position(&lines[knob.line], knob.field);
            distances.push(Distance { line: number(knob.line), operand, target: number(target), sum });
        }
        if computed.aims.keys().all(|it| computed.is_private(it)) {
            followed.extend(computed.arithmetic.iter().map(|&at| number(at)));
        }
        Followed { distances, lines: followed }
    }
}

impl Computed {
    /// Makes a function's calls of its subroutines jumps, and names the target of each distance in the place of its
    /// value. `lines` has the line of the section for each of its instructions.
    pub(super) fn settle(&self, function: &mut Function, lines: &[usize]) {
        if self.targets.is_empty() {
            return;
        }
        let (targets, copies) = (self.aims.values().sorted().dedup().collect_vec(), lines.iter().counts());
        let (mut knobs, mut shared) = (FxHashMap::<_, (_, Vec<_>)>::default(), Vec::new());
        for (address, target) in &self.aims {
            if !self.is_private(address) {
                shared.push(address.base);
            } else if let Some(knob) = address.knob {
                knobs.entry(knob.line).or_insert((knob.field, Vec::new())).1.push(targets.binary_search(&target));
            }
        }
        let bases = self.aims.keys().map(|it| it.base).dedup().collect::<rustc_hash::FxHashSet<_>>();
        for (inst, at) in function.insts.iter_mut().zip(lines) {
            let is_jump = self.targets.contains_key(at);
            let takes_part = is_jump || knobs.contains_key(at) || bases.contains(at) || self.arithmetic.contains(at);
            inst.mark_if(Mark::Kept, takes_part || copies[at] > 1);
            inst.mark_if(Mark::Computed, takes_part);
            inst.destination = inst.destination.filter(|_| !takes_part);
            let is_shared = shared.contains(at) || is_jump && inst.is(Trait::Call) && self.escaped.contains(at);
            function.counts_bytes = function.counts_bytes.or(is_shared.then_some(inst.line));
            let distance = knobs.get(at).map(|(field, targets)| (*field, format!("the distance to {targets:?}")));
            let label = (is_jump && inst.opcode.has(Field::Simm16)).then(|| (Field::Simm16, "its target".into()));
            if let Some((field, name)) = distance.or(label) {
                inst.operands.iter_mut().filter(|it| it.field == field).for_each(|it| it.value = Value::symbol(&name));
            }
            if is_jump && inst.is(Trait::Call) {
                inst.opcode = Opcode::known(if inst.opcode.has(Field::Simm16) { "S_BRANCH" } else { "S_SETPC_B64" });
            }
        }
    }
}
