//! The values of a block, and the groups of them that can only change registers together.
//!
//! A *value* is what one word holds from a write to its last read. The values that one operand names lie side by side,
//! so they form a *web*, which moves as a whole. Places are those of the block's units.

use crate::analysis::context::Context;
use crate::analysis::facts::Motion;
use crate::analysis::live::{Live, changes_lanes, replaces, shown};
use crate::analysis::units::Unit;
use waitless_ir::{Class, Field, Function, Inst, Mark, Reg, Trait};

pub(super) struct Value {
    pub word: u16,
    /// The units that write it and that read it last.
    pub first: usize,
    pub last: usize,
    /// A value of its web; following these ends at the one that stands for the web.
    leader: usize,
}

#[derive(Default)]
pub(super) struct Web {
    pub values: Vec<usize>,
    /// The operands that name it, each by its instruction and its place there.
    pub operands: Vec<(usize, usize)>,
    /// Whether it comes from outside the block, leaves it, or is named where no other register can stand.
    pub is_pinned: bool,
    /// It may move by multiples of this many words.
    pub step: u16,
    /// It must stay within an aligned block of this many registers.
    pub reach: u16,
}

pub(super) struct Webs {
    pub values: Vec<Value>,
    /// In the order of their first writes.
    pub webs: Vec<Web>,
}

struct Builder {
    values: Vec<Value>,
    /// For each value, what it adds to its web.
    parts: Vec<Web>,
    /// For each word, the value that later code reads from it.
    open: Vec<Option<usize>>,
}

impl Builder {
    fn value(&mut self, word: u16, at: usize) -> usize {
        *self.open[usize::from(word)].get_or_insert_with(|| {
            self.values.push(Value { word, first: 0, last: at, leader: self.values.len() });
            self.parts.push(Web { step: 1, reach: u16::MAX, ..Web::default() });
            self.values.len() - 1
        })
    }

    fn leader(&mut self, mut value: usize) -> usize {
        while self.values[value].leader != value {
            self.values[value].leader = self.values[self.values[value].leader].leader;
            value = self.values[value].leader;
        }
        value
    }

    /// Keeps all that is live among some registers where it is.
    fn pin(&mut self, among: Reg, live: &Live, at: usize) {
        for word in among.word_range().filter(|&word| live.has(word)) {
            let value = self.value(word, at);
            self.parts[value].is_pinned = true;
        }
    }

    /// Notes an operand. `part` says how it may move.
    fn name(&mut self, reg: Reg, at: usize, part: Web) {
        let first = self.value(reg.first_word(), at);
        for word in reg.word_range() {
            let value = self.value(word, at);
            let (this, that) = (self.leader(first), self.leader(value));
            self.values[that].leader = this;
        }
        self.parts[first].add(part);
    }
}

impl Web {
    /// How far the register of one operand can move.
    fn of(inst: &Inst, reg: Reg, context: &Context) -> Web {
        let value = |class: Class| context.rules.meaning(inst).value(class) as u16;
        let aligned = |class: Class| reg.word_count().next_power_of_two().min(value(class));
        if !Reg::VECTORS.contains(reg) {
            return Web { step: aligned(Class::ScalarTupleAlignment), reach: u16::MAX, ..Web::default() };
        }
        // Each half of a dual instruction needs banks of its own.
        let lone = context.classifier.value(Motion::VectorStep, inst) as u16;
        let step = if inst.dual.is_some() { value(Class::DualSourceBanks) } else { lone };
        Web {
            step: step.max(aligned(Class::VectorTupleAlignment)),
            reach: value(Class::NameableVgprs),
            ..Web::default()
        }
    }

    fn add(&mut self, part: Web) {
        self.operands.extend(part.operands);
        self.is_pinned |= part.is_pinned;
        (self.step, self.reach) = (self.step.max(part.step), self.reach.min(part.reach));
    }
}

impl Webs {
    /// `live` is what is live at the end of the last unit.
    pub fn new(function: &Function, units: &[Unit], mut live: Live, context: &Context) -> Webs {
        let open = vec![None; Reg::ALL.word_count().into()];
        let mut builder = Builder { values: Vec::new(), parts: Vec::new(), open };
        builder.pin(Reg::ALL, &live, units.len());
        for (at, unit) in units.iter().enumerate().rev() {
            // A program counter that stayed behind in a register would depend on the size of all code before it.
            let is_anchored =
                function.insts[unit.insts.clone()].first().is_some_and(|it| context.classifier.facts(it).anchor);
            for (index, inst) in unit.insts.clone().zip(&function.insts[unit.insts.clone()]).rev() {
                let meaning = context.rules.meaning(inst);
                let keeps_registers = inst.marked(Mark::Kept) || context.classifier.is(Motion::KeepsRegisters, inst);
                let stays = unit.is_fixed || is_anchored || keeps_registers;
                if changes_lanes(inst) {
                    live.forget_lanes();
                    builder.pin(Reg::VECTORS, &live, at);
                }
                for written in [true, false] {
                    for (place, operand) in inst.operands.iter().enumerate().filter(|(_, it)| it.written == written) {
                        let Some(reg) = operand.reg() else { continue };
                        let is_other_lane = Reg::VECTORS.contains(reg)
                            && if written { meaning.is(Class::WritesAnyLane) } else { !meaning.is(Class::LaneWise) };
                        let is_pinned = stays || operand.field == Field::Implicit || is_other_lane;
                        let operands = vec![(index, place)];
                        builder.name(reg, at, Web { operands, is_pinned, ..Web::of(inst, reg, context) });
                    }
                    // A result that is tied to a source stays in that source's web.
                    let is_tied = |reg: Reg| inst.operands.iter().any(|it| it.tied && it.reg() == Some(reg));
                    let ended = inst.operands.iter().filter(|it| written && it.written && replaces(meaning, it));
                    for word in ended.filter_map(|it| it.reg()).filter(|&it| !is_tied(it)).flat_map(Reg::word_range) {
                        if let Some(value) = builder.open[usize::from(word)].take() {
                            builder.values[value].first = at;
                        }
                    }
                }
                live.step_back(inst, context);
                shown(meaning).into_iter().for_each(|shown| builder.pin(shown, &live, at));
                if inst.is(Trait::Call) || inst.is(Trait::Returns) {
                    builder.pin(Reg::ALL, &live, at);
                } else if changes_lanes(inst) {
                    builder.pin(Reg::VECTORS, &live, at);
                }
            }
        }
        builder.open.iter().flatten().for_each(|&value| builder.parts[value].is_pinned = true);
        for value in 0..builder.values.len() {
            let leader = builder.leader(value);
            if leader != value {
                let part = std::mem::take(&mut builder.parts[value]);
                builder.parts[leader].add(part);
            }
            builder.parts[leader].values.push(value);
        }
        let Builder { values, parts: mut webs, .. } = builder;
        webs.retain(|web| !web.values.is_empty());
        webs.sort_by_cached_key(|web| web.values.iter().map(|&value| values[value].first).min());
        Webs { values, webs }
    }
}
