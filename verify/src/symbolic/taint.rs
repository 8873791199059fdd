//! Which registers may differ between waves because of their ids.
//!
//! Ids flow through data, and through control: where waves that have taken a branch differently come together again,
//! all that was written on the way may differ. Terms show the first kind themselves as long as formulas apply, but not
//! the second, which is therefore also kept apart.
//!
//! A register is untainted if two waves that run an instruction together hold the same in it, lane by lane. So EXEC is
//! an operand like any other, and a write clears a taint only if it certainly replaces every bit in every lane.

use super::cover::all_active;
use super::program::{Program, Taint, Words};
use crate::reach;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use waitless_ir::semantics::{Fact, Ids, Workgroup};
use waitless_ir::spec::Input;
use waitless_ir::{Class, Field, Graph, Operand, Reg, Rules, Trait};

/// Words that are no registers. One stands for the memory that a wave has to itself, and the other for the memory
/// that it shares, which it may have to itself from when it takes a lock until the next barrier.
const OWN_MEMORY: Reg = Reg::words(Reg::VECTORS.first_word() - 1, 1);
const SHARED_MEMORY: Reg = Reg::words(Reg::VECTORS.first_word() - 2, 1);

/// The registers that depend on ids in any way, and those that do through control.
type Tainted = [Words; 2];

/// Each block's immediate post-dominator, if it has one.
fn post_dominators(graph: &Graph) -> Vec<Option<usize>> {
    let ends = graph.order.iter().filter(|&&block| graph.successors[block].is_empty()).map(|block| block + 1).collect();
    let backward = graph.predecessors.iter().map(|from| from.iter().map(|block| block + 1).collect());
    let parents = Graph::new([ends].into_iter().chain(backward).collect()).dominators();
    parents[1..].iter().map(|&parent| (1..usize::MAX).contains(&parent).then(|| parent - 1)).collect()
}

/// What an instruction does to the taint.
#[derive(Default)]
struct Transfer {
    /// The registers that its results depend on.
    sources: SmallVec<[Reg; 4]>,
    /// Whether its results may differ whatever those hold.
    differs: bool,
    /// The registers that it may change, each with whether it leaves nothing of what that held.
    results: SmallVec<[(Reg, bool); 2]>,
    /// The memories that it affects, each with whether it is tainted afterwards.
    memories: SmallVec<[(Reg, bool); 2]>,
}

impl Transfer {
    fn new(program: &Program, rules: &Rules, at: usize) -> Transfer {
        let (inst, exec, are_all_active) = (&program.function.insts[at], program.exec(), program.are_all_active[at]);
        let meaning = rules.meaning(inst);
        let is = |class: Class| meaning.is(class);
        let effects = [
            (Class::MaySpill, OWN_MEMORY, true),
            (Class::MayLock, SHARED_MEMORY, true),
            (Class::BarrierLeave, SHARED_MEMORY, false),
        ];
        let memories = effects.into_iter().filter_map(|(class, memory, taints)| is(class).then_some((memory, taints)));
        let mut transfer = Transfer { memories: memories.collect(), ..Transfer::default() };
        if meaning.changes().next().is_none() && !inst.is(Trait::Branch) {
            return transfer;
        }
        let is_indexed = inst.operands.iter().any(|it| it.indexed);
        let keeps_old = is(Class::KeepsOldBits)
            || meaning.computations().iter().flatten().any(|it| it.inputs().contains(&Input::Old));
        let is_whole = |reg: Reg| {
            let is_named = inst.operands.iter().any(|it| it.written && !it.indexed && it.reg() == Some(reg));
            let in_all_lanes = are_all_active || !reg.overlaps(Reg::VECTORS);
            is_named && reg.is_storage() && reg.bits() > 16 && !keeps_old && in_all_lanes
        };
        transfer.results = meaning.changes().map(|reg| (reg, is_whole(reg))).collect();
        transfer.differs = is(Class::DiffersByWave);
        let source = |operand: &Operand| match operand.reg()? {
            Reg::VCCZ => Some(Reg::VCC),
            Reg::EXECZ => Some(exec),
            Reg::EXEC if operand.field == Field::Implicit => Some(exec),
            reg => Some(reg),
        };
        let listed = inst.listed.iter().filter(|_| inst.is(Trait::Pseudo));
        let named = inst.operands.iter().chain(listed).filter(|it| !it.written).filter_map(source);
        let hidden = [
            (exec, meaning.changes().any(|reg| reg.overlaps(Reg::VECTORS))),
            (Reg::M0, is_indexed),
            (OWN_MEMORY, is(Class::MayReload)),
            (SHARED_MEMORY, is(Class::LoadsShared)),
        ];
        let all = named.chain(hidden.into_iter().filter_map(|(reg, is_read)| is_read.then_some(reg)));
        transfer.sources = all.filter(|&reg| !(are_all_active && exec.contains(reg))).collect();
        transfer
    }

    /// Takes a taint across the instruction, and says whether what it writes or tests is tainted.
    fn apply(&self, tainted: &mut Words, differs: bool) -> bool {
        let is_tainted = differs || self.sources.iter().any(|&reg| tainted.meets(reg));
        let keeps_taint = self.results.iter().any(|&(reg, is_whole)| !is_whole && tainted.meets(reg));
        let decided = self.results.iter().filter(|&&(_, is_whole)| is_tainted || is_whole);
        decided.for_each(|&(reg, _)| tainted.set(reg, is_tainted));
        is_tainted || keeps_taint
    }
}

/// The registers in which waves may differ at the start.
fn at_start(program: &Program, rules: &Rules, workgroup: &Workgroup) -> Words {
    let mut start = Words::default();
    for word in Reg::SCALARS.word_range().map(|word| Reg::words(word, 1)) {
        let formula = Workgroup::formula(word.first_word(), rules);
        let has_id = formula.is_some_and(|it| it.is_open || it.inputs().contains(&Input::Wave));
        start.set(word, has_id || program.function.launch.may_hold_wave_id(word));
    }
    start.set(Reg::EXEC, !workgroup.has_whole_waves());
    // A caller may pass anything.
    start.set(if workgroup.is_kernel { Reg::VECTORS } else { Reg::ALL }, true);
    start
}

impl Program {
    /// Also follows what makes waves differ, which only proofs about two waves need. It holds unless ids are free.
    pub fn across_waves(mut self, rules: &Rules, facts: &[Fact]) -> Program {
        let workgroup = Workgroup::new(&self.function, facts, Ids::Whole);
        self.are_all_active = all_active(&self, rules, &workgroup);
        self.taint = Taint::new(&self, rules, &workgroup);
        self.follows_symbols = true;
        self.size = workgroup.size;
        self
    }
}

impl Taint {
    /// Follows the ids through a program.
    pub fn new(program: &Program, rules: &Rules, workgroup: &Workgroup) -> Taint {
        let (function, graph, count) = (&program.function, &program.graph, program.function.blocks.len());
        let transfers: Vec<Transfer> = (0..function.insts.len()).map(|at| Transfer::new(program, rules, at)).collect();
        let start = at_start(program, rules, workgroup);
        let written = |block: usize| {
            let mut words = Words::default();
            let insts = &function.insts[function.blocks[block].insts.clone()];
            insts.iter().flat_map(|inst| rules.meaning(inst).changes()).for_each(|it| words.set(it, true));
            words
        };
        let (written, ends): (Vec<Words>, _) = ((0..count).map(written).collect(), post_dominators(graph));
        let (mut joined, mut followed) = (vec![Words::default(); count], BTreeSet::new());
        loop {
            let (taint, parting) = Taint::flow(program, &transfers, start, &joined);
            let new: Vec<usize> = parting.into_iter().filter(|&it| followed.insert(it)).collect();
            if new.is_empty() {
                return taint;
            }
            for block in new {
                let arm = |next: usize| reach::blocks(&graph.successors, &[next], ends[block]);
                let arms: SmallVec<[_; 2]> = graph.successors[block].iter().map(|&next| arm(next)).collect();
                let mut words = Words::default();
                arms.iter().flatten().for_each(|&it| _ = words.add(&written[it]));
                let is_shared = |it: &usize| arms.iter().filter(|arm| arm.contains(it)).count() > 1;
                let joins =
                    arms.iter().flatten().copied().filter(|it| graph.predecessors[*it].len() > 1 && is_shared(it));
                joins.chain(ends[block]).for_each(|it| _ = joined[it].add(&words));
            }
        }
    }

    /// The taint if each block adds what has been `joined` there, and the blocks at whose end waves may part.
    fn flow(program: &Program, transfers: &[Transfer], start: Words, joined: &[Words]) -> (Taint, BTreeSet<usize>) {
        let (function, mut parting) = (&program.function, BTreeSet::new());
        let mut taint = Taint::none(transfers.len(), joined.len());
        let flow = |block: usize, before: &Tainted| {
            let mut state = *before;
            state.iter_mut().for_each(|words| _ = words.add(&joined[block]));
            taint.parted[block] = state[1];
            let mut last = [false; 2];
            for at in function.blocks[block].insts.clone() {
                let transfer = &transfers[at];
                last = [transfer.apply(&mut state[0], transfer.differs), transfer.apply(&mut state[1], false)];
                taint.results[at] = last[0];
                transfer.memories.iter().for_each(|&(memory, is_tainted)| state[0].set(memory, is_tainted));
            }
            taint.tests_parted[block] = last[1];
            parting.extend((last[0] && program.graph.successors[block].len() > 1).then_some(block));
            state
        };
        let join = |known: &mut Tainted, more: &Tainted| known[0].add(&more[0]) | known[1].add(&more[1]);
        program.graph.solve([start, Words::default()], flow, join);
        (taint, parting)
    }
}
