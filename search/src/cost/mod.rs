//! The modelled cycles of a function: the expected time of one wave from its entry to its end.
//!
//! Timelines flow through the control-flow graph, each with the share of runs that it stands for, so a latency that
//! starts in one block and is waited for in another is charged once, on the paths that pay it. A loop's first trips
//! are run one by one, and the last of them stand for all later ones.

pub(crate) mod model;
pub(crate) mod timeline;

use crate::cost::model::{Model, Timer};
use crate::cost::timeline::{Cause, Timeline, Timing};
use serde::Serialize;
use std::rc::Rc;
use waitless_ir::{Function, Graph, Loop, Result, Rules};

/// How many different timelines may enter a block at once. A lighter one joins the one that is most like it.
const MOST_TIMELINES: usize = 8;
/// A loop that holds loops nested this deep is run only once, as each level doubles the work.
const DEEPEST: usize = 6;
/// No block is taken to run more often, so that the cycles of any nest of loops are a number.
const MOST_RUNS: f64 = 1e100;

/// The modelled time of a function.
#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    /// The expected cycles that a SIMD spends on each wave.
    pub cycles: f64,
    /// The expected cycles in which one wave issues.
    pub issue: f64,
    /// The expected cycles in which one wave, alone on its SIMD, stalls.
    pub stalled: f64,
    /// Where it stalls, the longest first.
    pub stalls: Vec<Stall>,
    /// Its blocks, in the function's order.
    #[serde(skip)]
    pub blocks: Vec<BlockCost>,
}

impl Cost {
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
    /// What it waits for: a counter's name, `result`, `unit` or `end`.
    pub cause: String,
}

/// The modelled time of a block.
#[derive(Clone, Debug, Default)]
pub struct BlockCost {
    /// How often it is expected to run.
    pub runs: f64,
    /// The expected cycles of all those runs, for one wave alone.
    pub cycles: f64,
    /// The parts of `cycles` that its jumps and its stalls cost.
    pub(crate) jumps: f64,
    pub(crate) stalled: f64,
    /// The likeliest timeline at its start.
    pub(crate) entry: Weighted,
}

/// A timeline, and the share of runs that it stands for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Weighted {
    share: f64,
    pub timeline: Timeline,
}

/// The modelled time of a function.
///
/// # Errors
/// If an expression of the model names something that the spec does not have.
pub fn cost(function: &Function, rules: &Rules, model: &Model) -> Result<Cost> {
    Ok(Timer::new(rules, model)?.cost(function))
}

/// The cycles for each wave when `waves` share a SIMD, which idles only while all of them stall.
pub(crate) fn shared(issue: f64, stalled: f64, waves: u32) -> f64 {
    if waves == 1 || issue <= 0.0 {
        return (issue + stalled) / f64::from(waves);
    }
    issue / (1.0 - (stalled / (issue + stalled)).powi(waves as i32))
}

impl Timer<'_> {
    pub(crate) fn cost(&self, function: &Function) -> Cost {
        let graph = function.graph();
        let mut flow = Flow::new(function, &graph, self);
        if !function.blocks.is_empty() {
            flow.waiting[0].push(Weighted { share: 1.0, timeline: Timeline::default() });
            flow.walk(None, &graph.order);
        }
        let stall = |(inst, &(cycles, cause)): (&waitless_ir::Inst, &(f64, Cause))| {
            let cause = match cause {
                Cause::None => return None,
                Cause::Counter(counter) => &self.rules.counters[counter].name,
                Cause::Result => "result",
                Cause::Unit => "unit",
                Cause::End => "end",
            };
            Some(Stall { line: inst.line, cycles, cause: cause.to_owned() })
        };
        let mut stalls: Vec<Stall> = function.insts.iter().zip(&flow.stalls).filter_map(stall).collect();
        stalls.sort_by(|left, right| right.cycles.total_cmp(&left.cycles));
        let stalled = stalls.iter().fold(0.0, |sum, stall| sum + stall.cycles);
        let issue = flow.blocks.iter().fold(0.0, |sum, block| sum + block.cycles) - stalled;
        Cost { cycles: shared(issue, stalled, self.model.waves()), issue, stalled, stalls, blocks: flow.blocks }
    }
}

/// A timeline that leaves a loop's trip, after the block that it goes to.
type Leaving = (usize, Weighted);

struct Flow<'a> {
    function: &'a Function,
    graph: &'a Graph,
    timings: Vec<Rc<Timing>>,
    trips: f64,
    loops: Vec<Loop>,
    parents: Vec<Option<usize>>,
    /// How deep loops nest within each loop.
    heights: Vec<usize>,
    /// The innermost loop of each block.
    innermost: Vec<Option<usize>>,
    /// What is about to enter each block.
    waiting: Vec<Vec<Weighted>>,
    /// The loops that are being run, each with what has left it on this trip.
    running: Vec<(usize, Vec<Leaving>)>,
    blocks: Vec<BlockCost>,
    stalls: Vec<(f64, Cause)>,
}

impl<'a> Flow<'a> {
    fn new(function: &'a Function, graph: &'a Graph, timer: &Timer) -> Flow<'a> {
        let (loops, count) = (graph.loops(), function.blocks.len());
        let (mut innermost, mut parents) = (vec![None; count], Vec::new());
        for (at, found) in loops.iter().enumerate() {
            parents.push(innermost[found.header]);
            found.nodes.iter().for_each(|&node| innermost[node] = Some(at));
        }
        let mut heights = vec![0; loops.len()];
        for (at, parent) in parents.iter().enumerate().rev() {
            if let Some(parent) = *parent {
                heights[parent] = usize::max(heights[parent], heights[at] + 1);
            }
        }
        Flow {
            function,
            graph,
            timings: function.insts.iter().map(|inst| timer.time(inst)).collect(),
            trips: timer.model.trips().into(),
            loops,
            parents,
            heights,
            innermost,
            waiting: vec![Vec::new(); count],
            running: Vec::new(),
            blocks: vec![BlockCost::default(); count],
            stalls: vec![(0.0, Cause::None); function.insts.len()],
        }
    }

    /// Runs the blocks of one loop, or of the function, once.
    fn walk(&mut self, within: Option<usize>, order: &[usize]) {
        for &block in order {
            if self.waiting[block].is_empty() {
                continue;
            }
            let around = std::iter::successors(self.innermost[block], |&inner| self.parents[inner]);
            match around.take_while(|&found| Some(found) != within).find(|&found| self.parents[found] == within) {
                Some(inner) => self.repeat(inner),
                None => self.run(block),
            }
        }
    }

    /// Runs a loop. After each trip, one run in `trips` leaves it.
    fn repeat(&mut self, at: usize) {
        let (header, mut order) = (self.loops[at].header, self.loops[at].nodes.clone());
        order.sort_unstable_by_key(|&node| self.graph.rank[node]);
        let stay = 1.0 - 1.0 / self.trips;
        // An innermost loop may alternate between two timelines, as a pipeline of three stages does.
        let (early, repeated) = match self.heights[at] {
            0 => (2, 2),
            1..DEEPEST => (1, 1),
            _ => (0, 1),
        };
        for trip in 0..early + repeated {
            let factor = if trip == early { 1.0 / (1.0 - stay.powi(repeated)) } else { 1.0 };
            let mut entered = 0.0;
            for &node in &order {
                self.waiting[node].iter_mut().for_each(|it| it.share = MOST_RUNS.min(it.share * factor));
                entered += self.waiting[node].iter().map(|it| it.share).sum::<f64>();
            }
            self.running.push((at, Vec::new()));
            self.walk(Some(at), &order);
            let (_, left) = self.running.pop().unwrap_or_default();
            let (back, out): (Vec<_>, Vec<_>) = left.into_iter().partition(|&(to, _)| to == header);
            let is_last = trip + 1 == early + repeated;
            for (group, part) in [(out, 1.0 - stay), (back, if is_last { 0.0 } else { stay })] {
                let scale = entered * part / group.iter().map(|(_, it)| it.share).sum::<f64>();
                for (next, it) in group.into_iter().filter(|_| scale > 0.0 && scale.is_finite()) {
                    self.send(next, Weighted { share: it.share * scale, ..it });
                }
            }
        }
    }

    fn send(&mut self, to: usize, sent: Weighted) {
        match self.running.last_mut() {
            Some((at, left)) if to == self.loops[*at].header || !self.loops[*at].contains(to) => left.push((to, sent)),
            _ => match self.waiting[to].iter_mut().find(|it| it.timeline == sent.timeline) {
                Some(same) => same.share += sent.share,
                None => self.waiting[to].push(sent),
            },
        }
    }

    fn run(&mut self, at: usize) {
        let mut timelines = std::mem::take(&mut self.waiting[at]);
        timelines.sort_by(|left, right| right.share.total_cmp(&left.share));
        for light in timelines.split_off(timelines.len().min(MOST_TIMELINES)) {
            let nearest = timelines.iter_mut().min_by_key(|it| it.timeline.distance(&light.timeline));
            nearest.into_iter().for_each(|it| it.share += light.share);
        }
        let block = &self.function.blocks[at];
        let last = block.insts.clone().last().map(|last| self.timings[last].clone()).unwrap_or_default();
        let stays = |next: usize| self.innermost[at].is_none_or(|found| self.loops[found].contains(next));
        let is_exit = block.successors.iter().any(|&next| !stays(next));
        let odds = |&next: &usize| match (is_exit, block.taken) {
            (true, _) if stays(next) => (self.trips - 1.0).max(0.01),
            (true, _) | (false, None) => 1.0,
            (false, Some(taken)) => f64::from(if next == taken { last.taken } else { 100 - last.taken }),
        };
        let odds: Vec<f64> = block.successors.iter().map(odds).collect();
        for Weighted { share, mut timeline } in timelines {
            let cost = &mut self.blocks[at];
            if share > cost.entry.share {
                cost.entry = Weighted { share, timeline: timeline.clone() };
            }
            for index in block.insts.clone() {
                let (stall, cause) = timeline.run(&self.timings[index]);
                if stall > 0 {
                    let (cycles, _) = self.stalls[index];
                    self.stalls[index] = (cycles + share * f64::from(stall), cause);
                    cost.stalled += share * f64::from(stall);
                }
            }
            cost.runs += share;
            cost.cycles += share * f64::from(timeline.now);
            for (&next, odd) in block.successors.iter().zip(&odds) {
                let (share, mut timeline) = (share * odd / odds.iter().sum::<f64>(), timeline.clone());
                if block.taken == Some(next) {
                    timeline.advance(timeline.now + last.jump);
                    self.blocks[at].cycles += share * f64::from(last.jump);
                    self.blocks[at].jumps += share * f64::from(last.jump);
                }
                timeline.rebase();
                self.send(next, Weighted { share, timeline });
            }
        }
    }
}
