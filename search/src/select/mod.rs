//! Turns a saturated e-graph into the [`Choices`] that extraction has, and each choice into drafts with their places.
//!
//! `holders` says which variables have a class where. From those, `values` provides classes in new instructions,
//! `instructions` finds other forms for those of the input, and `accesses` other addresses and merges. `extract` picks.

mod accesses;
pub(crate) mod choices;
pub(crate) mod extract;
mod holders;
mod instructions;
mod values;

use crate::analysis::draft::{Draft, File, Variable, VariableId, Words};
use crate::analysis::variables::{Site, Variables};
use crate::cost::Cost;
use crate::egraph::language::Node;
use crate::egraph::lift::{Freedom, Lifter};
use crate::rewrite::Rewrite;
use choices::{Choice, Choices, Goal, Instruction};
use egg::Id;
use holders::{Holders, Use};
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::{Inst, Mark};

/// What a change must save to be made.
const CHANGE: f64 = 1e-4;

/// The order of the drafts that stand at one site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// New values, each after those that it needs.
    Before,
    /// The copies into a merged store.
    Gather,
    Own,
    /// The copies out of a merged load.
    Scatter,
}

/// Why a choice is right: two terms of one class.
#[derive(Clone, Debug)]
pub(crate) enum Equality {
    Terms(Id, Id),
    Node(Id, Node),
}

/// The code behind a choice.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub drafts: Vec<(Site, Phase, Draft)>,
    pub needs: Vec<usize>,
    pub equalities: Vec<Equality>,
    /// None for an instruction as it is written, and for what only serves other choices.
    pub rewrite: Option<Rewrite>,
    pub cost: f64,
}

/// The goals of a function. The first are its instructions, and every other needs only those and earlier ones.
pub(crate) struct Problem {
    pub plans: Vec<Vec<Plan>>,
    pub is_root: Vec<bool>,
    pub is_whole: Vec<bool>,
    /// Those of the input, and then the new ones.
    pub variables: IndexVec<VariableId, Variable>,
    /// What a copy costs in each block, if it does not vanish.
    pub copy_costs: Vec<f64>,
}

struct Builder<'a> {
    lifter: &'a Lifter<'a>,
    variables: &'a Variables<'a>,
    cost: &'a Cost,
    holders: Holders<'a>,
    problem: Problem,
    /// The new values that have been asked for, by class, file, width, block and lanes.
    values: FxHashMap<values::Key, values::Source>,
    /// For each loop, where what is hoisted out of it stands.
    preheaders: Vec<Option<Use>>,
    /// The goals for the instructions that have been hoisted, by their indices.
    hoisted: FxHashMap<usize, usize>,
    /// The cycles of each opcode that is no access.
    cycles: FxHashMap<u16, f64>,
}

impl Problem {
    pub fn new<'a>(lifter: &'a Lifter<'a>, cost: &'a Cost) -> Problem {
        let (variables, needs) = (lifter.variables, lifter.variables.needs);
        let count = needs.function.insts.len();
        let (plans, is_root, is_whole) = (vec![Vec::new(); count], vec![true; count], vec![false; count]);
        let problem = Problem { plans, is_root, is_whole, variables: variables.all.clone(), copy_costs: Vec::new() };
        let (values, preheaders, hoisted, cycles) = Default::default();
        let mut builder = Builder {
            lifter,
            variables,
            cost,
            holders: Holders::new(lifter),
            problem,
            values,
            preheaders,
            hoisted,
            cycles,
        };
        builder.preheaders = (0..needs.context.timer.nest.loops.len()).map(|at| builder.preheader(at)).collect();
        let mut order = needs.machine.graph.order.clone();
        let reachable = order.len();
        order.extend(
            (0..needs.function.blocks.len())
                .filter(|block| needs.machine.graph.order.get(needs.machine.graph.rank[*block]) != Some(block)),
        );
        for (at, block) in order.into_iter().enumerate() {
            let (insts, own) = (needs.function.blocks[block].insts.clone(), |index: usize| lifter.insts[index].freedom);
            // `validate` cannot tell a new instruction from one that has crossed what must keep its place.
            let is_open = at < reachable && !needs.function.insts[insts.clone()].iter().any(|it| it.marked(Mark::Kept));
            // A block of assembly that had no instruction would be gone.
            let real = insts.clone().filter(|&index| !needs.facts[index].is_filler && !needs.context.is_mir());
            let last = real.clone().next_back().filter(|_| real.clone().all(|it| own(it) == Freedom::Pure));
            for index in insts {
                let is_free = is_open && own(index) != Freedom::None && Some(index) != last;
                builder.written(Site { block, index }, is_free);
                if is_free && !needs.context.settings.is_late() {
                    builder.instruction(Site { block, index });
                }
            }
        }
        if builder.allows(Rewrite::MergeAccesses) {
            builder.merges();
        }
        let moves = crate::assign::move_of(File::Vector, 0, needs.context.rules);
        let copy_cost = |block| moves.iter().map(|inst| builder.price(inst, block)).sum();
        builder.problem.copy_costs = (0..needs.function.blocks.len()).map(copy_cost).collect();
        builder.problem
    }

    /// The choices that are left, each with the number of its plan. `surcharge` gives none for a plan that is ruled out.
    pub fn choices(&self, insts: usize, surcharge: impl Fn(usize, usize) -> Option<f64>) -> (Choices, Vec<Vec<usize>>) {
        let (mut goals, mut numbers) = (vec![Goal::default(); self.plans.len()], vec![Vec::new(); self.plans.len()]);
        let mut is_broken = vec![false; self.plans.len()];
        for (goal, plans) in self.plans[..insts].iter().enumerate() {
            let lost = plans.iter().enumerate().skip(1).filter(|&(at, _)| surcharge(goal, at).is_none());
            lost.flat_map(|(_, it)| &it.needs).for_each(|&need| is_broken[need] |= self.is_whole[need]);
        }
        for goal in (insts..self.plans.len()).filter(|&goal| !is_broken[goal]).chain(0..insts) {
            goals[goal].is_whole = self.is_whole[goal];
            for (at, plan) in self.plans[goal].iter().enumerate() {
                let is_possible = plan.needs.iter().all(|&need| need < insts || !goals[need].choices.is_empty());
                let added = if goal < insts && at == 0 { Some(0.0) } else { surcharge(goal, at) };
                if let Some(added) = added.filter(|_| is_possible) {
                    goals[goal].choices.push(Choice { cost: plan.cost + added, needs: plan.needs.clone() });
                    numbers[goal].push(at);
                }
            }
        }
        (Choices { goals, roots: self.is_root.iter().positions(|&it| it).collect() }, numbers)
    }
}

impl Builder<'_> {
    fn allows(&self, rewrite: Rewrite) -> bool {
        self.variables.needs.context.settings.allows(rewrite)
    }

    /// Before allocation, the classes of registers are not known, so values pass only through copies.
    fn is_allocated(&self) -> bool {
        !self.variables.needs.function.has_virtual_registers
    }

    fn price(&mut self, inst: &Inst, block: usize) -> f64 {
        let context = self.variables.needs.context;
        let cycles = || context.timer.time(inst).work.total();
        let is_access = inst.is(waitless_ir::Trait::Loads) || inst.is(waitless_ir::Trait::Stores);
        let cycles = if is_access || inst.dual.is_some() {
            cycles()
        } else {
            *self.cycles.entry(inst.opcode.id).or_insert_with(cycles)
        };
        let instruction = Instruction::new(inst, self.cost.blocks[block].runs, cycles);
        let own = context.settings.cost_function.as_ref().map(|it| it.cost(instruction));
        own.map_or(instruction.runs * cycles, |own| if own > 0.0 { own.min(f64::from(f32::MAX)) } else { 0.0 })
    }

    fn fresh(&mut self, file: File, words: usize) -> Words {
        (0..words)
            .map(|_| self.problem.variables.push(Variable { home: None, file, is_pinned: false, writes: 1 }))
            .collect()
    }

    /// The goals behind some operands of an instruction.
    fn writers(&self, index: usize, is_taken: impl Fn(usize) -> bool) -> Vec<usize> {
        let operands = self.variables.needs.function.insts[index].operands.iter().positions(|it| !it.written);
        let read = operands.filter(|&at| is_taken(at)).flat_map(|at| &self.variables.operands[index][at]);
        read.filter_map(|&it| self.variables.definitions[it].writer()).collect()
    }

    /// Adds a plan to those of a goal, unless an earlier one costs no more and needs no more.
    fn offer(&mut self, plans: &mut Vec<Plan>, mut plan: Plan) {
        plan.needs.retain(|&need| !self.problem.is_root[need]);
        plan.needs = plan.needs.iter().copied().sorted_unstable().dedup().collect();
        let real = plan.drafts.iter().filter(|(.., draft)| !draft.is_copy());
        plan.cost += real.map(|(site, _, draft)| self.price(&draft.inst, site.block)).sum::<f64>();
        plan.cost += if plan.rewrite.is_some() { CHANGE } else { 0.0 };
        let is_as_good = |it: &Plan| it.cost <= plan.cost && it.needs.iter().all(|need| plan.needs.contains(need));
        // A copy may turn out to cost something, and a merge takes other goals with it.
        let is_sure = |it: &&Plan| it.drafts.iter().all(|(.., draft)| !draft.is_copy());
        let is_part = plan.needs.iter().any(|&need| self.problem.is_whole[need]);
        if plan.rewrite.is_none_or(|it| self.allows(it)) && (is_part || !plans.iter().filter(is_sure).any(is_as_good)) {
            plans.push(plan);
        }
    }

    /// Adds a plan for an instruction of the input.
    fn replace(&mut self, index: usize, plan: Plan) {
        let mut plans = std::mem::take(&mut self.problem.plans[index]);
        self.offer(&mut plans, plan);
        self.problem.plans[index] = plans;
    }

    /// Adds a goal that the input does not have, if there is a plan for it.
    fn goal(&mut self, offered: Vec<Plan>, is_whole: bool) -> Option<usize> {
        let mut plans = Vec::new();
        offered.into_iter().for_each(|plan| self.offer(&mut plans, plan));
        plans.first()?;
        self.problem.plans.push(plans);
        self.problem.is_root.push(false);
        self.problem.is_whole.push(is_whole);
        Some(self.problem.plans.len() - 1)
    }

    /// Gives an instruction its first choice, and says whether it is needed for more than its results.
    fn written(&mut self, site @ Site { index, .. }: Site, is_free: bool) {
        let (variables, inst) = (self.variables, &self.variables.needs.function.insts[index]);
        let results =
            || inst.operands.iter().zip(&variables.operands[index]).filter(|(it, _)| it.written).flat_map(|(_, it)| it);
        let is_read = results().any(|&it| variables.definitions[it].is_read);
        let is_only_value =
            matches!(self.lifter.insts[index].freedom, Freedom::Pure | Freedom::Copy) || self.is_needless(site);
        self.problem.is_root[index] =
            !is_free || !is_only_value || !is_read || results().any(|&it| variables.definitions[it].is_shared);
        let drafts = vec![(site, Phase::Own, variables.drafts[index].clone())];
        self.replace(index, Plan { drafts, needs: self.writers(index, |_| true), ..Plan::default() });
    }
}
