//! A function with the questions asked of it, and the slice of it that the answers depend on.
//!
//! The slice is a matter of cost and precision only. What an instruction outside it writes stays stale, so a register
//! may be read only where the slice has kept it live.

use super::cover::all_active;
use super::fact::{self, Claim, Fact};
use super::formula::Formulas;
use super::launch::{Ids, Launch};
use super::taint::Taint;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::rc::Rc;
use waitless_ir::spec::Expr;
use waitless_ir::{Field, Function, Graph, Inst, Loop, Mark, Reg, Rules, Site, Trait};

/// The formulas whose values are wanted before some instructions.
pub type Probes = FxHashMap<usize, Rc<[Expr]>>;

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

/// Whether a register keeps what is written to it, and nothing else changes it.
pub fn is_storage(reg: Reg) -> bool {
    reg == Reg::SCC || Reg::VECTORS.contains(reg) || Reg::SGPRS.through(Reg::EXEC).contains(reg)
}

/// Whether an instruction has one of the spec's classes.
pub fn is_of(class: &str, inst: &Inst, rules: &Rules) -> bool {
    rules.named_value(class, Site::alone(inst)).is_some_and(|value| value != 0)
}

/// The registers that an instruction may change.
pub fn changed(inst: &Inst) -> impl Iterator<Item = Reg> + '_ {
    let is_open = inst.is(Trait::Call) || inst.marked(Mark::Opaque) || inst.opcode.stem == "S_TRAP";
    let listed = inst.listed.iter().filter(|it| it.written && inst.is(Trait::Pseudo)).filter_map(|it| it.reg());
    let own = inst.writes().chain(listed).filter(|_| !inst.is(Trait::Meta));
    own.chain(is_open.then_some(Reg::ALL))
}

/// A function, prepared for following its values.
pub struct Program {
    pub function: Function,
    /// Its control flow, in an order that has each loop before what follows it.
    pub graph: Graph,
    pub(super) loops: FxHashMap<usize, Loop>,
    /// The headers of the loops around each block.
    pub around: Vec<SmallVec<[usize; 2]>>,
    pub(super) formulas: Formulas,
    pub(super) probes: Probes,
    /// The user's facts, each with its instruction unless it is about the start.
    pub facts: Vec<(Option<usize>, Expr, String)>,
    /// The condition under which each block's branch is taken, where that is wanted.
    pub(super) conditions: Vec<Option<Rc<Expr>>>,
    /// The instructions of each block that have to be followed.
    pub(super) needed: Vec<Vec<usize>>,
    /// The registers that matter at the start of each block, and those that matter to the probes alone.
    pub(super) live: Vec<Vec<u16>>,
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
        let loops = function.graph().loops();
        let mut around = vec![SmallVec::new(); function.blocks.len()];
        loops.iter().for_each(|it| it.nodes.iter().for_each(|&block| around[block].push(it.header)));
        let mut successors: Vec<_> = function.blocks.iter().map(|block| block.successors.clone()).collect();
        for (block, next) in successors.iter_mut().enumerate() {
            next.sort_by_key(|&next| around[next].iter().filter(|&it| around[block].contains(it)).count());
        }
        let formulas = Formulas::default();
        let condition = |(at, block): (usize, &waitless_ir::Block)| {
            let last = function.insts[block.insts.clone()]
                .last()
                .filter(|it| it.is(Trait::Branch) && !it.operands.iter().any(|it| it.undef))?;
            let is_wanted = block.successors.len() == 2 && block.taken.is_some() && follows(at);
            formulas.get(last.opcode.stem, rules).filter(|_| is_wanted)
        };
        let conditions = function.blocks.iter().enumerate().map(condition).collect();
        let placed = |fact: &Fact| match &fact.claim {
            Claim::Holds(None, expr) => vec![(None, expr.clone(), fact.text.clone())],
            // One line may hold several instructions, and a block may have been copied.
            Claim::Holds(Some(line), expr) => {
                let first =
                    |block: &waitless_ir::Block| block.insts.clone().find(|&at| function.insts[at].line == *line);
                function.blocks.iter().filter_map(first).map(|at| (Some(at), expr.clone(), fact.text.clone())).collect()
            }
            _ => Vec::new(),
        };
        let mut program = Program {
            facts: facts.iter().flat_map(placed).collect(),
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
            formulas,
            probes,
            conditions,
        };
        program.slice(rules);
        program
    }

    /// The formula of each half of an instruction, if it has any that apply.
    pub(super) fn model(&self, inst: &Inst, rules: &Rules) -> [Option<Rc<Expr>>; 2] {
        let formulas = [Some(inst.opcode), inst.dual].map(|opcode| self.formulas.get(opcode?.stem, rules));
        let applies = || !inst.operands.iter().any(|it| it.indexed) && is_of("plain_operands", inst, rules);
        if formulas.iter().any(Option::is_some) && applies() { formulas } else { [None, None] }
    }

    /// Whether a load runs once, and gives the same to all waves that have the same address.
    pub(super) fn loads_once(&self, at: usize, rules: &Rules) -> bool {
        let inst = &self.function.insts[at];
        inst.is(Trait::Smem) && self.around[self.function.block_of(at)].is_empty() && is_of("loads_input", inst, rules)
    }

    fn slice(&mut self, rules: &Rules) {
        self.narrowed = self.find_narrowed(rules);
        let (probed, ..) = self.liveness(rules, false);
        let (live, needed, tracked) = self.liveness(rules, true);
        (self.probed, self.needed, self.tracked) = (probed, needed, tracked);
        self.live = live.iter().map(Words::list).collect();
    }

    fn find_narrowed(&self, rules: &Rules) -> Vec<bool> {
        let mut narrowed = vec![false; self.function.insts.len()];
        let flow = |block: usize, before: &bool| {
            self.function.blocks[block].insts.clone().fold(*before, |before, at| {
                let inst = &self.function.insts[at];
                narrowed[at] = before;
                if inst.writes().any(|it| it.overlaps(Reg::EXEC)) {
                    !is_of("restores_lanes", inst, rules)
                } else {
                    before
                }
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
        let inst = &self.function.insts[at];
        let mentions = |expr: &Expr, name: &str| self.formulas.mentions(expr, name, rules, 0);
        let mut matters = changed(inst).any(|reg| live.meets(reg));
        if matters {
            let model = self.model(inst, rules);
            let keeps_old =
                model.iter().flatten().any(|it| mentions(it, "old")) || inst.operands.iter().any(|it| it.indexed);
            let sets_vector = changed(inst).any(|reg| Reg::VECTORS.overlaps(reg));
            changed(inst).filter(|&reg| !keeps_old && self.replaces(at, reg)).for_each(|reg| live.set(reg, false));
            if model.iter().any(Option::is_some) || self.loads_once(at, rules) {
                inst.reads().filter(|&reg| is_storage(reg)).for_each(|reg| live.set(reg, true));
            }
            if sets_vector {
                live.set(Reg::EXEC, true);
            }
        }
        if let Some(probes) = self.probes.get(&at) {
            let is_read = |name: &str| probes.iter().any(|it| mentions(it, name));
            let named = inst.operands.iter().filter(|it| it.field != Field::Implicit && is_read(it.field.into()));
            let implicit = is_read("m0").then_some(Reg::M0).into_iter().chain([Reg::EXEC]);
            named.filter_map(|it| it.reg()).chain(implicit).for_each(|reg| live.set(reg, true));
            matters = true;
        }
        for (_, expr, _) in self.facts.iter().filter(|it| it.0 == Some(at)) {
            fact::registers(expr).into_iter().flatten().chain([Reg::EXEC]).for_each(|reg| live.set(reg, true));
            matters = true;
        }
        matters
    }

    /// Also follows what makes waves differ, which only proofs about two waves need. It holds unless ids are free.
    pub fn across_waves(mut self, rules: &Rules, facts: &[Fact]) -> Program {
        let launch = Launch::new(&self.function, facts, Ids::Whole);
        self.are_all_active = all_active(&self, rules, &launch);
        self.taint = Taint::new(&self, rules, &launch);
        self
    }

    /// As much of EXEC as a wave has lanes.
    pub(super) fn exec(&self) -> Reg {
        Reg::words(Reg::EXEC.first_word(), self.function.target.wave_size() as u16 / 32)
    }

    /// Whether the slice keeps what an instruction finds in the inactive lanes of its vector results.
    pub(super) fn keeps_lanes(&self, at: usize) -> bool {
        self.narrowed[at] && !self.function.insts[at].is(Trait::Call)
    }

    /// Whether an instruction seems to leave nothing of what a register of its results held.
    pub(super) fn replaces(&self, at: usize, reg: Reg) -> bool {
        reg.bits() > 16 && !(self.keeps_lanes(at) && Reg::VECTORS.contains(reg))
    }

    /// Whether the branch at the end of a block can leave a loop around it.
    pub fn loops_left(&self, block: usize) -> impl Iterator<Item = usize> + '_ {
        let leaves =
            move |header: &usize| self.graph.successors[block].iter().any(|&next| !self.around[next].contains(header));
        self.around[block].iter().copied().filter(leaves)
    }
}
