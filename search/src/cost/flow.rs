//! The expected time of one wave that has a SIMD to itself.
//!
//! Timelines flow through the control-flow graph, each with the share of runs that it stands for, so a latency that
//! starts in one block and is waited for in another is charged once, on the paths that pay it. A loop's first trips
//! are run one by one, and the last of them stand for all later ones.

use crate::cost::nest::Nest;
use crate::cost::odds::Odds;
use crate::cost::sharing::{Demand, Resource};
use crate::cost::timeline::{Cause, Timeline, Timing};
use crate::cost::timer::Timer;
use smallvec::SmallVec;
use std::rc::Rc;
use waitless_ir::{Entry, Function};

/// How many different timelines may enter a block at once. A lighter one joins the one that is most like it.
const MOST_TIMELINES: usize = 8;
/// A loop that holds loops nested this deep is run only once, as each level doubles the work.
const DEEPEST: usize = 6;
/// No block is taken to run more often, so that the cycles of any nest of loops are a number.
const MOST_RUNS: f64 = 1e100;

/// The modelled time of a block.
#[derive(Clone, Debug, Default)]
pub struct BlockCost {
    /// How often it is expected to run.
    pub runs: f64,
    /// The expected cycles of all those runs, for one wave alone.
    pub cycles: f64,
    /// The parts of `cycles` that its jumps cost, and in which other instructions could issue.
    pub(crate) jumps: f64,
    pub(crate) stalled: f64,
    pub(crate) demand: Demand,
    /// The part of that demand on issue which its waits make.
    pub(crate) wait_slots: f64,
    /// The likeliest timeline at its start.
    pub(crate) entry: Weighted,
}

/// The modelled time of an instruction over all its runs, for one wave alone.
#[derive(Clone, Debug, Default)]
pub(crate) struct InstCost {
    /// Its issue, its stalls and its jumps.
    pub cycles: f64,
    pub stalls: SmallVec<[(Cause, f64); 1]>,
}

impl InstCost {
    fn stall(&mut self, cause: Cause, cycles: f64) {
        match self.stalls.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, sum)) => *sum += cycles,
            None => self.stalls.extend((cycles > 0.0).then_some((cause, cycles))),
        }
    }
}

/// A timeline, and the share of runs that it stands for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Weighted {
    share: f64,
    pub timeline: Timeline,
}

/// The time of each block and of each instruction.
pub(crate) fn run(function: &Function, timer: &Timer) -> (Vec<BlockCost>, Vec<InstCost>) {
    let mut flow = Flow {
        function,
        nest: &timer.nest,
        odds: &timer.odds,
        timings: function.insts.iter().map(|inst| timer.time(inst)).collect(),
        waiting: vec![Vec::new(); function.blocks.len()],
        running: Vec::new(),
        blocks: vec![BlockCost::default(); function.blocks.len()],
        insts: vec![InstCost::default(); function.insts.len()],
    };
    if let Some(first) = flow.waiting.first_mut() {
        let is_launched = function.entry != Entry::Callable;
        first.push(Weighted { share: 1.0, timeline: if is_launched { Timeline::cold() } else { Timeline::default() } });
        flow.walk(None, &timer.nest.graph.order);
    }
    for (cost, block) in flow.blocks.iter_mut().zip(&function.blocks) {
        for (inst, timing) in flow.insts[block.insts.clone()].iter_mut().zip(&flow.timings[block.insts.clone()]) {
            inst.cycles += cost.runs * f64::from(timing.issue);
            inst.stall(Cause::Barrier, cost.runs * f64::from(timing.barrier));
            inst.stall(Cause::Pause, cost.runs * f64::from(timing.pause));
            let waits = inst.stalls.iter().filter(|(cause, _)| matches!(cause, Cause::Counter(_) | Cause::Barrier));
            cost.demand.waiting += waits.map(|(_, cycles)| cycles).sum::<f64>();
            cost.demand.has_barrier |= timing.barrier > 0;
            cost.demand.work.add(&timing.work, cost.runs);
            cost.wait_slots += if timing.only_waits { cost.runs * timing.work[Resource::Issue] } else { 0.0 };
        }
        cost.demand.alone = cost.cycles;
    }
    (flow.blocks, flow.insts)
}

/// A timeline that leaves a loop's trip, after the block that it goes to.
type Leaving = (usize, Weighted);

struct Flow<'a> {
    function: &'a Function,
    nest: &'a Nest,
    odds: &'a Odds,
    timings: Vec<Rc<Timing>>,
    /// What is about to enter each block.
    waiting: Vec<Vec<Weighted>>,
    /// The loops that are being run, each with what has left it on this trip.
    running: Vec<(usize, Vec<Leaving>)>,
    blocks: Vec<BlockCost>,
    insts: Vec<InstCost>,
}

impl Flow<'_> {
    /// Runs the blocks of one loop, or of the function, once.
    fn walk(&mut self, within: Option<usize>, order: &[usize]) {
        for &block in order {
            if self.waiting[block].is_empty() {
                continue;
            }
            let inside = self.nest.around(block).take_while(|&found| Some(found) != within);
            match inside.filter(|&found| self.nest.parents[found] == within).last() {
                Some(inner) => self.repeat(inner),
                None => self.run(block),
            }
        }
    }

    /// Runs a loop. After each trip, one run in `trips` leaves it.
    fn repeat(&mut self, at: usize) {
        let (header, order) = (self.nest.loops[at].header, self.nest.order(at));
        let stay = 1.0 - 1.0 / self.odds.trips[at].0;
        // An innermost loop may alternate between two timelines, as a pipeline of three stages does.
        let (early, repeated) = match self.nest.heights[at] {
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
            Some((at, left)) if to == self.nest.loops[*at].header || !self.nest.loops[*at].contains(to) => {
                left.push((to, sent))
            }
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
        let last = block.insts.clone().last();
        for Weighted { share, mut timeline } in timelines {
            let cost = &mut self.blocks[at];
            if share > cost.entry.share {
                cost.entry = Weighted { share, timeline: timeline.clone() };
            }
            for index in block.insts.clone() {
                let (stall, cause) = timeline.run(&self.timings[index]);
                if stall > 0 {
                    self.insts[index].stall(cause, share * f64::from(stall));
                    self.insts[index].cycles += share * f64::from(stall);
                    cost.stalled += share * f64::from(stall);
                }
            }
            cost.runs += share;
            cost.cycles += share * f64::from(timeline.now);
            for (&next, part) in block.successors.iter().zip(&self.odds.shares[at]) {
                let (share, mut timeline) = (share * part, timeline.clone());
                if let Some(branch) = last.filter(|_| block.taken == Some(next)) {
                    let jump = self.timings[branch].jump;
                    timeline.advance(timeline.now + jump);
                    self.insts[branch].cycles += share * f64::from(jump);
                    self.blocks[at].cycles += share * f64::from(jump);
                    self.blocks[at].jumps += share * f64::from(jump);
                }
                timeline.rebase();
                self.send(next, Weighted { share, timeline });
            }
        }
    }
}
