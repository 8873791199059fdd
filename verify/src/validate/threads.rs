//! Runs MIR that has left SSA form as the program of a single lane, which is how LLVM's register allocator sees it.
//!
//! A lane runs a block or skips it, and the branches on EXEC have an edge for each way. So a write to a virtual VGPR
//! replaces the whole register, if it stands where all of its block's lanes are active. Elsewhere it keeps the other
//! lanes, as it does in hardware. A value that is not a copy or a constant is marked with the EXEC that it was made under,
//! so it is never taken for one that was made on the other side of a write of EXEC.

use super::execute::{Executor, Writes};
use super::term::Head;
use itertools::Itertools;
use rustc_hash::FxHashSet;
use waitless_ir::semantics::{Builder, Registers};
use waitless_ir::{Block, Class, Field, Function, Inst, Reg, Role, Rules, Trait, Value};

pub const STRUCTURED: &str = "EXEC follows LLVM's structured control flow: a lane that it switches off skips the \
blocks that a branch on EXEC would, and nothing depends on what a virtual VGPR holds in such a lane";

/// The name of the operation that marks a value with EXEC.
const MADE_UNDER: &str = "made under";

/// Which instructions run in all the lanes of their block: those behind where lanes rejoin, and before any leave.
pub fn in_all_lanes(function: &Function, rules: &Rules) -> Vec<bool> {
    let insts = |block: &Block| &function.insts[block.insts.clone()];
    // Lanes that a shader kills never come back, so they do not count.
    let sets_exec =
        |inst: &Inst| inst.writes().any(|it| it.overlaps(Reg::EXEC)) && !rules.meaning(inst).is(Class::KillsLanes);
    let rejoins = |inst: &Inst| {
        let is_saved = inst.operand(Field::Src0).is_some_and(|it| it.value.places().next().is_some());
        sets_exec(inst) && is_saved && rules.meaning(inst).is(Class::RejoinsLanes)
    };
    // Lanes that leave with no branch to follow, as in a waterfall loop, are missing from the next block too.
    let leaves_silently = |block: &Block| {
        let tests_exec = |inst: &Inst| inst.is(Trait::Branch) && inst.reads().any(|it| it.overlaps(Reg::EXEC));
        (block.successors.len() == 1 || !insts(block).iter().any(tests_exec))
            && insts(block).iter().rfind(|it| sets_exec(it)).is_some_and(|it| !rejoins(it))
    };
    let (graph, mut found) = (function.graph(), vec![false; function.insts.len()]);
    let mut is_short = vec![false; function.blocks.len()];
    for &number in &graph.order {
        let block = &function.blocks[number];
        let start = insts(block).iter().rposition(rejoins).map(|it| it + 1);
        let lacks_lanes = |&from: &usize| is_short[from] || leaves_silently(&function.blocks[from]);
        is_short[number] = start.is_none() && graph.predecessors[number].iter().any(lacks_lanes);
        let start = block.insts.start + start.unwrap_or(0);
        let end = (start..block.insts.end).find(|&it| sets_exec(&function.insts[it]));
        let may_gain_lanes = end.is_some_and(|it| !rules.meaning_at(function, it).is(Class::DropsLanes));
        found[start..end.unwrap_or(block.insts.end)].fill(!is_short[number] && !may_gain_lanes);
    }
    found
}

/// The virtual registers that an instruction may read in lanes that are off, and those that they are copies of.
pub fn read_across_lanes(function: &Function, rules: &Rules) -> FxHashSet<u32> {
    let virtuals = |inst: &Inst, written: bool| {
        let operands = inst.operands.iter().filter(|it| it.written == written);
        operands.filter_map(|it| if let Value::Virtual(reg) = it.value { Some(reg.id) } else { None }).collect_vec()
    };
    let is_renaming = |inst: &&Inst| {
        [Role::Copy, Role::Phi, Role::RegSequence, Role::InsertSubreg].into_iter().any(|it| inst.plays(it))
    };
    let renamings = function.insts.iter().filter(is_renaming);
    let sources =
        renamings.flat_map(|it| virtuals(it, true).into_iter().cartesian_product(virtuals(it, false))).into_group_map();
    let readers = function.insts.iter().filter(|it| rules.meaning(it).is(Class::ReadsIdleLanes));
    crate::reach::reach(readers.flat_map(|it| virtuals(it, false)), |id| sources.get(&id).cloned().unwrap_or_default())
}

impl Executor<'_, '_> {
    /// Makes the writes of an instruction that runs in all the lanes of its block replace whole virtual VGPRs.
    pub fn for_one_lane(&mut self, inst: &Inst, writes: &mut Writes) {
        let is_renaming = inst.plays(Role::ImplicitDef)
            || inst.plays(Role::Copy) && inst.operands.iter().take(2).all(|it| it.value.is_vector());
        for (_, words, mask) in writes.iter_mut().filter(|it| matches!(it.0, Value::Virtual(reg) if reg.vector)) {
            *mask = None;
            for word in words.iter_mut().filter(|_| !is_renaming) {
                if self.terms().value(*word).is_none() && !matches!(self.arena[*word].head, Head::Symbol(_, 0)) {
                    let mut args = self.read(self.lanes_of(Reg::EXEC), None);
                    args.push(*word);
                    *word = self.arena.apply(Head::Operation { name: MADE_UNDER, commutes: false }, &args);
                }
            }
        }
    }
}
