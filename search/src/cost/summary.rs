//! The modelled cycles of a function and of its loops, for each of the waves that share a SIMD.
//!
//! Each loop, without the loops in it, is a *phase*, and so is the code outside all loops. Waves are taken to be in the
//! same phase, so one's arithmetic hides another's loads only within it.

use crate::cost::flow::{self, BlockCost, InstCost};
use crate::cost::model::Model;
use crate::cost::odds::TripSource;
use crate::cost::sharing::{Demand, Occupancy, Resource};
use crate::cost::timeline::Cause;
use crate::cost::timer::Timer;
use itertools::Itertools;
use serde::Serialize;
use std::collections::BTreeMap;
use waitless_ir::{Function, Inst, Result, Rules};

/// A stall of fewer cycles than this is on a path that is not expected to run.
const NEGLIGIBLE: f64 = 1e-4;

/// The modelled time of a function.
#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    /// The expected cycles that a SIMD spends on each wave.
    pub cycles: f64,
    /// How many waves share the SIMD.
    pub waves: u32,
    /// The expected cycles in which one wave issues, or has its next matrix instruction ready.
    pub issue: f64,
    /// The expected cycles in which one wave, alone on its SIMD, stalls.
    pub stalled: f64,
    /// Where it stalls, the longest first.
    pub stalls: Vec<Stall>,
    /// Its loops, in the order of their lines.
    pub loops: Vec<LoopCost>,
    /// With a profile, each line that has run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<LineCost>,
    /// Its blocks, in the function's order.
    #[serde(skip)]
    pub blocks: Vec<BlockCost>,
    #[serde(skip)]
    pub(crate) insts: Vec<InstCost>,
}

impl Cost {
    /// The cycles that one wave alone spends on each instruction, over all its runs.
    pub fn inst_cycles(&self) -> impl Iterator<Item = f64> + '_ {
        self.insts.iter().map(|inst| inst.cycles)
    }

    /// The one of some blocks that runs most often.
    pub(crate) fn likeliest(&self, blocks: &[usize]) -> Option<usize> {
        blocks.iter().copied().max_by(|&left, &right| self.blocks[left].runs.total_cmp(&self.blocks[right].runs))
    }
}

/// An instruction that stalls.
#[derive(Clone, Debug, Serialize)]
pub struct Stall {
    /// Its line.
    pub line: u32,
    /// The expected cycles lost there, over all its runs.
    pub cycles: f64,
    /// What it waits for most: a counter's name, `result`, `unit`, `lds`, `memory`, `barrier`, `sleep` or `end`.
    pub cause: String,
}

/// The modelled time of one trip of a loop, with the loops in it.
#[derive(Clone, Debug, Serialize)]
pub struct LoopCost {
    /// The line of its first instruction.
    pub line: u32,
    /// How often its header runs each time that it is entered.
    pub trips: f64,
    /// Where that figure comes from.
    pub trips_from: TripSource,
    /// The cycles that a SIMD spends on one trip of each wave.
    pub cycles_per_trip: f64,
    /// What takes longest: `issue`, `scalar`, `vector`, `transcendental`, `matrix`, `lds`, `memory`, or `latency`.
    pub bound: &'static str,
    /// The share of the time in which the matrix unit works.
    pub matrix_busy: f64,
    /// The cycles of a trip in which one wave alone stalls, by cause.
    pub stalls: BTreeMap<String, f64>,
}

/// The cycles that one wave spends on a line, over all its runs.
#[derive(Clone, Debug, Serialize)]
pub struct LineCost {
    /// The line.
    pub line: u32,
    /// In the profile, among the waves that ran beside it.
    pub measured: f64,
    /// In the model, alone.
    pub modelled: f64,
}

/// The modelled time of a function.
///
/// # Errors
/// If an expression of the model names something that the spec does not have.
pub fn cost(function: &Function, rules: &Rules, model: &Model) -> Result<Cost> {
    let mut cost = Timer::new(function, rules, model)?.cost(function);
    let measured = model.measured(function).map_or(&[][..], |it| &it.cycles);
    let mut lines = BTreeMap::new();
    for ((inst, modelled), &measured) in function.insts.iter().zip(&cost.insts).zip(measured).filter(|it| *it.1 > 0.0) {
        let line = lines.entry(inst.line).or_insert(LineCost { line: inst.line, measured: 0.0, modelled: 0.0 });
        line.measured += measured;
        line.modelled += modelled.cycles;
    }
    cost.lines = lines.into_values().collect();
    Ok(cost)
}

/// Some phases taken together.
#[derive(Clone, Default)]
struct Phases {
    demand: Demand,
    /// The sum of their cycles for each wave.
    shared: f64,
}

impl Phases {
    fn add(&mut self, other: &Phases) {
        self.demand += &other.demand;
        self.shared += other.shared;
    }

    /// Work that a unit does late, in the next phase, is in that sum twice. So no more than one wave alone is taken.
    fn cycles(&self) -> f64 {
        self.shared.min(self.demand.alone).max(self.demand.work.busiest().1)
    }
}

impl Timer<'_> {
    /// Each loop with all that is in it, and last the whole function.
    fn phases(&self, blocks: impl Iterator<Item = Demand>, occupancy: Occupancy) -> Vec<Phases> {
        let whole = self.nest.loops.len();
        let mut phases = vec![Phases::default(); whole + 1];
        blocks.zip(&self.nest.innermost).for_each(|(demand, at)| phases[at.unwrap_or(whole)].demand += &demand);
        phases.iter_mut().for_each(|phase| phase.shared = phase.demand.shared(occupancy));
        for (at, parent) in self.nest.parents.iter().enumerate().rev() {
            let inner = phases[at].clone();
            phases[parent.unwrap_or(whole)].add(&inner);
        }
        phases
    }

    /// What a cause of stalls is called. To wait for the matrix unit is to keep it busy, and no stall.
    fn name(&self, cause: Cause) -> Option<&str> {
        match cause {
            Cause::None | Cause::Matrix => None,
            Cause::Counter(counter) => Some(&self.rules.counters[counter].name),
            Cause::Result => Some("result"),
            Cause::Unit => Some("unit"),
            Cause::Path(path) => Some(path.resource().into()),
            Cause::Barrier => Some("barrier"),
            Cause::Pause => Some("sleep"),
            Cause::End => Some("end"),
        }
    }

    fn stalls<'s>(&'s self, inst: &'s InstCost) -> impl Iterator<Item = (&'s str, f64)> {
        inst.stalls.iter().filter_map(|&(cause, cycles)| Some((self.name(cause)?, cycles)))
    }

    fn loops(&self, function: &Function, blocks: &[BlockCost], insts: &[InstCost], phases: &[Phases]) -> Vec<LoopCost> {
        let mut stalls = vec![BTreeMap::<&str, f64>::new(); self.nest.loops.len()];
        for (block, at) in function.blocks.iter().zip(&self.nest.innermost).filter_map(|(it, &at)| Some((it, at?))) {
            let own = insts[block.insts.clone()].iter().flat_map(|inst| self.stalls(inst));
            own.for_each(|(cause, cycles)| *stalls[at].entry(cause).or_default() += cycles);
        }
        for (at, parent) in self.nest.parents.iter().enumerate().rev().filter_map(|(at, &it)| Some((at, it?))) {
            stalls[at]
                .clone()
                .into_iter()
                .for_each(|(cause, cycles)| *stalls[parent].entry(cause).or_default() += cycles);
        }
        let describe = |(at, found): (usize, &waitless_ir::Loop)| {
            let (Phases { demand, .. }, cycles) = (&phases[at], phases[at].cycles());
            let runs = Some(blocks[found.header].runs).filter(|&runs| runs > 0.0 && cycles > 0.0)?;
            let (stalled, waves) = (stalls[at].values().sum::<f64>(), f64::from(self.occupancy.waves));
            let (resource, busy) = demand.work.busiest();
            let (latency, other_issue) = (stalled / waves, (demand.alone - stalled - busy) / waves);
            let bound = match busy >= latency.max(other_issue) {
                true => resource.into(),
                false if other_issue > latency => Resource::Issue.into(),
                false => "latency",
            };
            let per_trip = stalls[at].iter().map(|(&cause, cycles)| (cause.to_owned(), cycles / runs));
            Some(LoopCost {
                line: function.insts.get(function.blocks[found.header].insts.start)?.line,
                trips: self.odds.trips[at].0,
                trips_from: self.odds.trips[at].1,
                cycles_per_trip: cycles / runs,
                bound,
                matrix_busy: demand.work[Resource::Matrix] / cycles,
                stalls: per_trip.filter(|&(_, cycles)| cycles > NEGLIGIBLE).collect(),
            })
        };
        self.nest.loops.iter().enumerate().filter_map(describe).sorted_by_key(|it| it.line).collect()
    }

    pub(crate) fn cost(&self, function: &Function) -> Cost {
        let (blocks, insts) = flow::run(function, self);
        let stall = |(inst, cost): (&Inst, &InstCost)| {
            let (cause, _) = self.stalls(cost).max_by(|left, right| left.1.total_cmp(&right.1))?;
            Some(Stall { line: inst.line, cycles: self.stalls(cost).map(|it| it.1).sum(), cause: cause.to_owned() })
        };
        let mut stalls = function.insts.iter().zip(&insts).filter_map(stall).collect_vec();
        let stalled = stalls.iter().fold(0.0, |sum, stall| sum + stall.cycles);
        stalls.retain(|stall| stall.cycles > NEGLIGIBLE);
        stalls.sort_by(|left, right| right.cycles.total_cmp(&left.cycles));
        let phases = self.phases(blocks.iter().map(|block| block.demand), self.occupancy);
        let (whole, loops) = (&phases[phases.len() - 1], self.loops(function, &blocks, &insts, &phases));
        let (cycles, waves, issue) = (whole.cycles(), self.occupancy.waves, whole.demand.alone - stalled);
        Cost { cycles, waves, issue, stalled, stalls, loops, lines: Vec::new(), blocks, insts }
    }

    /// A bound on the cycles of a function that does the same work as that of `cost`, given one on a run of each block.
    pub(crate) fn lower_bound(&self, cost: &Cost, least: impl Iterator<Item = u32>) -> f64 {
        let demand = |(block, least): (&BlockCost, u32)| {
            let mut demand = Demand { alone: block.jumps + block.runs * f64::from(least), ..block.demand };
            demand.work[Resource::Issue] -= block.wait_slots;
            demand
        };
        let independent = Occupancy { together: 1, ..self.occupancy };
        self.phases(cost.blocks.iter().zip(least).map(demand), independent).last().map_or(0.0, Phases::cycles)
    }
}
