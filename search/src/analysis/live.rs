//! Which registers hold a value that may still be read.
//!
//! A vector instruction writes only its active lanes, so the other lanes of a register can be live while it is free
//! for a value that comes and goes under one EXEC. Nothing is known of how one EXEC relates to the next: where it
//! changes, a register that is live in some lanes is live in all.

use crate::analysis::context::Context;
use crate::analysis::facts::Motion;
use crate::analysis::pending::Needs;
use crate::form::block_insts;
use waitless_ir::{Class, Function, Inst, Meaning, Operand, Reg, Trait};

const ACTIVE: u8 = 1;
const INACTIVE: u8 = 2;

/// For each word, the lanes in which it is live.
#[derive(Clone, PartialEq)]
pub(crate) struct Live(Vec<u8>);

/// Whether other code may read any register after an instruction.
fn hands_over(inst: &Inst, context: &Context) -> bool {
    (inst.is(Trait::Call) || inst.is(Trait::Returns)) && !context.timer.time(inst).drains_all
}

/// Whether the lanes that run after an instruction may be others than before it.
pub(crate) fn changes_lanes(inst: &Inst) -> bool {
    inst.is(Trait::Call) || inst.writes().any(|reg| reg.overlaps(Reg::EXEC))
}

/// Whether a result replaces all that its register held in the active lanes.
pub(crate) fn replaces(meaning: Meaning, result: &Operand) -> bool {
    result.reg().is_some_and(|reg| {
        let is_vector = Reg::VECTORS.contains(reg);
        let keeps = meaning.is(Class::KeepsOldBits) && (is_vector || !meaning.inst.is(Trait::Valu));
        reg.bits() >= 32 && !keeps && !(is_vector && meaning.is(Class::WritesAnyLane))
    })
}

/// The registers that other code reads at an instruction, though no operand names them.
pub(crate) fn shown(meaning: Meaning) -> Option<Reg> {
    Reg::SGPRS.slice(0, meaning.value(Class::ShownSgprs) as u32)
}

impl Live {
    fn all(lanes: u8) -> Live {
        Live(vec![lanes; Reg::ALL.word_count().into()])
    }

    /// Whether a word is live in the lanes that are active.
    pub fn has(&self, word: u16) -> bool {
        self.0[usize::from(word)] & ACTIVE != 0
    }

    pub fn has_any_lane(&self, word: u16) -> bool {
        self.0[usize::from(word)] != 0
    }

    /// What is live before some instructions, after which this is.
    pub fn before(&self, insts: &[Inst], context: &Context) -> Live {
        let mut live = self.clone();
        insts.iter().rev().for_each(|inst| live.step_back(inst, context));
        live
    }

    pub fn forget_lanes(&mut self) {
        self.0.iter_mut().for_each(|lanes| *lanes = if *lanes == 0 { 0 } else { ACTIVE | INACTIVE });
    }

    /// Goes from after an instruction to before it.
    pub fn step_back(&mut self, inst: &Inst, context: &Context) {
        if hands_over(inst, context) {
            *self = Live::all(ACTIVE | INACTIVE);
        } else if changes_lanes(inst) {
            self.forget_lanes();
        }
        let meaning = context.rules.meaning(inst);
        let (replaced, read): (Vec<&Operand>, Vec<&Operand>) =
            inst.operands.iter().partition(|it| it.written && replaces(meaning, it) && !inst.is(Trait::Call));
        for reg in replaced.into_iter().filter_map(Operand::reg) {
            let kept = if Reg::VECTORS.contains(reg) { INACTIVE } else { 0 };
            reg.word_range().for_each(|word| self.0[usize::from(word)] &= kept);
        }
        let lanes = if meaning.is(Class::LaneWise) { ACTIVE } else { ACTIVE | INACTIVE };
        for word in read.into_iter().filter_map(Operand::reg).chain(shown(meaning)).flat_map(Reg::word_range) {
            self.0[usize::from(word)] |= lanes;
        }
    }
}

/// The blocks that can be entered with the EXEC of more than one instruction.
fn joins_of_lanes(function: &Function, graph: &waitless_ir::Graph) -> Vec<bool> {
    let changes = |block: usize| block_insts(function, block).iter().any(changes_lanes);
    let mut found = vec![false; function.blocks.len()];
    for cycle in graph.loops() {
        found[cycle.header] |= !cycle.is_natural || cycle.nodes.iter().any(|&block| changes(block));
    }
    // For each block, the one that decided the EXEC at its end; 0 stands for the caller.
    let mut sources: Vec<Option<usize>> = vec![None; found.len()];
    for &block in &graph.order {
        let mut incoming = graph.predecessors[block].iter().filter_map(|&from| sources[from]);
        let first = if block == 0 { Some(0) } else { incoming.next() };
        found[block] |= incoming.any(|source| Some(source) != first);
        sources[block] = if found[block] || changes(block) { Some(block + 1) } else { first };
    }
    found
}

/// What is live at the end of each block. None if the function may touch registers that its text does not name, and
/// for MIR, whose own account of liveness would have to be kept true.
pub(crate) fn at_ends(needs: &Needs) -> Option<Vec<Live>> {
    let (function, context, graph) = (needs.function, needs.context, &needs.machine.graph);
    let hides =
        |it: &Inst| it.operands.iter().any(|it| it.indexed) || context.classifier.is(Motion::HidesRegisters, it);
    if function.blocks.first()?.label.is_some() || function.insts.iter().any(hides) {
        return None;
    }
    let joins = joins_of_lanes(function, graph);
    let at_exit = |block: &waitless_ir::Block| {
        let ends = function.insts[block.insts.clone()].last().is_some_and(|it| context.timer.time(it).drains_all);
        Live::all(if block.successors.is_empty() && !ends { ACTIVE | INACTIVE } else { 0 })
    };
    let mut ends: Vec<Live> = function.blocks.iter().map(at_exit).collect();
    let mut is_stale = vec![true; ends.len()];
    while graph.order.iter().any(|&block| is_stale[block]) {
        for &block in graph.order.iter().rev() {
            if !std::mem::take(&mut is_stale[block]) {
                continue;
            }
            let mut live = ends[block].before(block_insts(function, block), context);
            if joins[block] {
                live.forget_lanes();
            }
            for &from in &graph.predecessors[block] {
                let joined = Live(ends[from].0.iter().zip(&live.0).map(|(old, new)| old | new).collect());
                is_stale[from] |= joined != ends[from];
                ends[from] = joined;
            }
        }
    }
    Some(ends)
}
