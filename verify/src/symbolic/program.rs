//! A function with the questions asked of it, and the slice of it that the answers depend on.
//!
//! The slice is a matter of cost and precision only. What an instruction outside it writes stays stale, so a register
//! may be read only where the slice has kept it live.

use super::term::{Birth, Var};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::rc::Rc;
use waitless_ir::semantics::{Fact, Statement};
use waitless_ir::spec::{Computation, Input};
use waitless_ir::{Class, Field, Function, Graph, Loop, Reg, Rules, Trait};

/// The formulas whose values are wanted before some instructions.
pub type Probes = FxHashMap<usize, Rc<[Computation]>>;

/// A set of 32-bit registers.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Words([u64; 23]);

impl Words {
    #[inline]
    pub fn has(&self, word: u16) -> bool {
        self.0[usize::from(word / 64)] >> (word % 64) & 1 == 1
    }

    pub(super) fn meets(&self, reg: Reg) -> bool {
        reg.word_range().any(|word| self.has(word))
    }

    pub(super) fn set(&mut self, reg: Reg, on: bool) {
        for word in reg.word_range() {
            let (cell, bit) = (&mut self.0[usize::from(word / 64)], 1 << (word % 64));
            *cell = if on { *cell | bit } else { *cell & !bit };
        }
    }

    pub(super) fn add(&mut self, other: &Words) -> bool {
        let before = *self;
        self.0.iter_mut().zip(other.0).for_each(|(cell, more)| *cell |= more);
        *self != before
    }

    fn list(&self) -> Vec<u16> {
        let cell = |(at, &cell): (usize, &u64)| {
            (0..64).filter(move |bit| cell >> bit & 1 == 1).map(move |bit| 64 * at as u16 + bit)
        };
        self.0.iter().enumerate().flat_map(cell).collect()
    }
}

/// What may differ between waves because of their ids.
pub struct Taint {
    /// Whether each instruction's results may depend on ids.
    pub results: Vec<bool>,
    /// The registers that depend on ids through control at the start of each block.
    pub parted: Vec<Words>,
    /// Whether the branch of each block tests such a register.
    pub tests_parted: Vec<bool>,
}

impl Taint {
    /// The taint for proofs about one wave, to which it does not matter.
    pub fn none(insts: usize, blocks: usize) -> Taint {
        Taint { results: vec![false; insts], parted: vec![Words::default(); blocks], tests_parted: vec![false; blocks] }
    }
}

/// A function, prepared for following its values.
pub struct Program {
    pub function: Function,
    /// Its control flow, in an order that has each loop before what follows it.
    pub graph: Graph,
    pub(super) loops: FxHashMap<usize, Loop>,
    /// The headers of the loops around each block.
    pub around: Vec<SmallVec<[usize; 2]>>,
    /// Whether the constants that the linker fills in are told apart.
    pub(super) follows_symbols: bool,
    /// The size of the workgroup, if loads of that are to give it.
    pub(super) size: Option<[u32; 3]>,
    /// Whether a scalar that is read from a lane counts as unknown, which leaves most vector code out of the slice.
    skips_lanes: bool,
    pub(super) probes: Probes,
    /// The user's facts about registers.
    pub(super) statements: Vec<Statement>,
    /// The condition under which each block's branch is taken, where that is wanted.
    pub(super) conditions: Vec<Option<Computation>>,
    /// The instructions of each block that have to be followed.
    pub(super) needed: Vec<Vec<usize>>,
    /// The registers that matter at the start of each block, and those that matter to the probes alone.
    pub live: Vec<Vec<u16>>,
    pub(super) probed: Vec<Words>,
    /// The registers that matter anywhere.
    pub(super) tracked: Words,
    /// For each instruction, whether some lanes seem to be switched off, and so keep their old values.
    narrowed: Vec<bool>,
    /// For each instruction, whether all lanes are certainly active before it.
    pub(super) are_all_active: Vec<bool>,
    pub(super) taint: Taint,
}

impl Program {
    /// Prepares for the probes, and for the branches of the blocks that `follows` picks.
    pub fn new(
        function: Function,
        rules: &Rules,
        probes: Probes,
        follows: impl Fn(usize) -> bool,
        facts: &[Fact],
    ) -> Program {
        Program::sliced(function, rules, probes, follows, facts, false)
    }

    /// The same, where `skips_lanes` says whether a scalar that is read from a lane counts as unknown.
    pub fn sliced(
        function: Function,
        rules: &Rules,
        probes: Probes,
        follows: impl Fn(usize) -> bool,
        facts: &[Fact],
        skips_lanes: bool,
    ) -> Program {
        let loops = function.graph().loops();
        let mut around = vec![SmallVec::new(); function.blocks.len()];
        loops.iter().for_each(|it| it.nodes.iter().for_each(|&block| around[block].push(it.header)));
        let mut successors: Vec<_> = function.blocks.iter().map(|block| block.successors.clone()).collect();
        for (block, next) in successors.iter_mut().enumerate() {
            next.sort_by_key(|&next| around[next].iter().filter(|&it| around[block].contains(it)).count());
        }
        let condition = |block: usize| rules.branch_condition(&function, block).filter(|_| follows(block)).cloned();
        let conditions = (0..function.blocks.len()).map(condition).collect();
        let mut program = Program {
            statements: facts.iter().flat_map(|fact| fact.statements(&function, rules)).collect(),
            loops: loops.into_iter().map(|it| (it.header, it)).collect(),
            graph: Graph::new(successors),
            needed: Vec::new(),
            live: Vec::new(),
            probed: Vec::new(),
            tracked: Words::default(),
            narrowed: Vec::new(),
            are_all_active: vec![false; function.insts.len()],
            taint: Taint::none(function.insts.len(), function.blocks.len()),
            function,
            around,
            follows_symbols: false,
            size: None,
            skips_lanes,
            probes,
            conditions,
        };
        program.narrowed = program.find_narrowed(rules);
        (program.probed, ..) = program.liveness(rules, false);
        let live;
        (live, program.needed, program.tracked) = program.liveness(rules, true);
        program.live = live.iter().map(Words::list).collect();
        program
    }

    /// The registers that a formula names.
    pub(super) fn named_by(formula: &Computation) -> impl Iterator<Item = Reg> + '_ {
        formula.inputs().iter().filter_map(|input| if let Input::Reg(reg) = input { Some(*reg) } else { None })
    }

    /// Whether an instruction makes a scalar of what one lane holds.
    pub(super) fn reads_lane(&self, at: usize) -> bool {
        self.function.insts[at].reg(Field::Vdst).is_some_and(|it| Reg::SCALARS.contains(it))
    }

    /// Whether the result of an instruction counts as unknown, whatever its operands hold.
    pub(super) fn is_skipped(&self, at: usize) -> bool {
        self.skips_lanes && self.reads_lane(at)
    }

    /// Whether a load runs once, and gives the same to all waves that have the same address.
    pub(super) fn loads_once(&self, at: usize, rules: &Rules) -> bool {
        let inst = &self.function.insts[at];
        inst.is(Trait::Smem)
            && self.around[self.function.block_of(at)].is_empty()
            && rules.meaning(inst).is(Class::LoadsInput)
    }

    fn find_narrowed(&self, rules: &Rules) -> Vec<bool> {
        let mut narrowed = vec![false; self.function.insts.len()];
        let flow = |block: usize, before: &bool| {
            self.function.blocks[block].insts.clone().fold(*before, |before, at| {
                let inst = &self.function.insts[at];
                narrowed[at] = before;
                let sets_exec = inst.writes().any(|it| it.overlaps(Reg::EXEC));
                if sets_exec { !rules.meaning(inst).is(Class::RestoresLanes) } else { before }
            })
        };
        self.graph.solve(false, flow, |known, more| std::mem::replace(known, *known | more) != *known);
        narrowed
    }

    /// The registers that matter at each block's start, the instructions that matter, and all their registers.
    fn liveness(&self, rules: &Rules, with_branches: bool) -> (Vec<Words>, Vec<Vec<usize>>, Words) {
        let blocks = &self.function.blocks;
        let (mut live, mut needed) = (vec![Words::default(); blocks.len()], vec![Vec::new(); blocks.len()]);
        let (mut tracked, mut work) = (Words::default(), (0..self.graph.order.len()).collect::<BTreeSet<_>>());
        while let Some(block) = work.pop_last().map(|rank| self.graph.order[rank]) {
            let mut now = Words::default();
            blocks[block].successors.iter().for_each(|&next| _ = now.add(&live[next]));
            if with_branches && self.conditions[block].is_some() {
                self.function.insts[blocks[block].insts.end - 1].reads().for_each(|reg| now.set(reg, true));
            }
            tracked.add(&now);
            needed[block].clear();
            for at in blocks[block].insts.clone().rev() {
                if self.carry_back(at, &mut now, rules) {
                    needed[block].push(at);
                    tracked.add(&now);
                }
            }
            needed[block].reverse();
            if live[block].add(&now) {
                work.extend(self.graph.predecessors[block].iter().map(|&from| self.graph.rank[from]));
            }
        }
        (live, needed, tracked)
    }

    /// Takes the registers that matter back across an instruction, and says whether it matters itself.
    fn carry_back(&self, at: usize, live: &mut Words, rules: &Rules) -> bool {
        let (inst, meaning) = (&self.function.insts[at], rules.meaning(&self.function.insts[at]));
        let mut matters = meaning.changes().any(|reg| live.meets(reg));
        if matters {
            let (formulas, shuffles) = (meaning.computations(), !self.probes.is_empty() && meaning.shuffle().is_some());
            let keeps_old = shuffles
                || formulas.iter().flatten().any(|it| it.inputs().contains(&Input::Old))
                || inst.operands.iter().any(|it| it.indexed);
            meaning.changes().filter(|&reg| !keeps_old && self.replaces(at, reg)).for_each(|reg| live.set(reg, false));
            if shuffles || formulas.iter().any(Option::is_some) && !self.is_skipped(at) || self.loads_once(at, rules) {
                inst.reads().filter(|reg| reg.is_storage()).for_each(|reg| live.set(reg, true));
            }
            if meaning.changes().any(|reg| Reg::VECTORS.overlaps(reg)) {
                live.set(Reg::EXEC, true);
            }
        }
        let stated = self.statements.iter().filter(|it| it.index == Some(at)).map(|it| &it.formula);
        for formula in self.probes.get(&at).into_iter().flat_map(|probes| probes.iter()).chain(stated) {
            let operands = inst.operands.iter().filter(|it| formula.inputs().contains(&Input::Field(it.field)));
            let read = operands.filter_map(|it| it.reg()).chain(Program::named_by(formula)).chain([Reg::EXEC]);
            read.for_each(|reg| live.set(reg, true));
            matters = true;
        }
        matters
    }

    /// As much of EXEC as a wave has lanes.
    pub(super) fn exec(&self) -> Reg {
        Reg::words(Reg::EXEC.first_word(), self.function.target.wave_size() as u16 / 32)
    }

    /// Whether an instruction seems to leave nothing of what a register of its results held.
    pub(super) fn replaces(&self, at: usize, reg: Reg) -> bool {
        // The slice keeps what an instruction finds in the inactive lanes of its vector results.
        let keeps_lanes = self.narrowed[at] && !self.function.insts[at].is(Trait::Call);
        reg.bits() > 16 && !(keeps_lanes && Reg::VECTORS.contains(reg))
    }

    /// The headers of the loops on each trip of which a variable gets a new value.
    pub fn loops_around(&self, var: Var) -> &[usize] {
        match var.birth {
            Birth::Inst(at) => &self.around[self.function.block_of(at)],
            Birth::Block(block) => &self.around[block],
            Birth::Entry | Birth::Symbol(_) => &[],
        }
    }

    /// The headers of the loops that the branch at the end of a block can leave.
    pub fn loops_left(&self, block: usize) -> impl Iterator<Item = usize> + '_ {
        let leaves =
            move |header: &usize| self.graph.successors[block].iter().any(|&next| !self.around[next].contains(header));
        self.around[block].iter().copied().filter(leaves)
    }
}
