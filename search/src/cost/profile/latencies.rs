//! Works out latencies from the stalls that a profile shows at the waits.
//!
//! Each access is followed along the likeliest path to the wait that completes it. If that wait stalls, the youngest
//! access that it completes gets the latency that makes the model stall as long. The others are only known to be done.

use super::summary::Row;
use crate::cost::model::LONGEST;
use crate::cost::summary::Cost;
use crate::cost::timeline::{Cause, Cycles, Flight};
use crate::cost::timer::Timer;
use rustc_hash::FxHashMap;
use waitless_ir::Function;
use waitless_ir::spec::EventId;
use waitless_verify::{Machine, Track};

/// How many instructions an access is followed for.
const FURTHEST: usize = 512;
/// A wait that takes no longer than this on average has not stalled.
const SATISFIED: f64 = 8.0;

struct Walk<'a> {
    machine: Machine<'a>,
    /// The instruction that is likeliest to run after each.
    next: Vec<Option<usize>>,
    /// The cycles of one run of each instruction: measured for a wait, and else modelled.
    cycles: Vec<f64>,
}

impl<'a> Walk<'a> {
    fn new(function: &'a Function, rows: &[Option<&Row>], timer: &Timer<'a>, cost: &Cost) -> Walk<'a> {
        let (mut next, mut cycles) = (Vec::new(), Vec::new());
        for (block, modelled) in function.blocks.iter().zip(&cost.blocks) {
            let later =
                std::iter::successors(Some(block), |it| Some(&function.blocks[cost.likeliest(&it.successors)?]));
            let after = later.skip(1).take(FURTHEST).find_map(|it| it.insts.clone().next());
            for index in block.insts.clone() {
                let inst = &cost.insts[index];
                let on_counters = inst.stalls.iter().filter(|(cause, _)| matches!(cause, Cause::Counter(_)));
                let own =
                    (inst.cycles - on_counters.map(|it| it.1).sum::<f64>()) / modelled.runs.max(f64::MIN_POSITIVE);
                let wait = rows[index].filter(|row| row.hits > 0 && timer.time(&function.insts[index]).only_waits);
                cycles.push(wait.map_or(own, |row| row.latency as f64 / row.hits as f64));
                next.push(if index + 1 < block.insts.end { Some(index + 1) } else { after });
            }
        }
        Walk { machine: Machine::new(function, timer.rules), next, cycles }
    }

    fn latency(&self, index: usize, mut track: Track, flight: &Flight) -> Option<Cycles> {
        let mut elapsed = self.cycles[index];
        for later in std::iter::successors(self.next[index], |&at| self.next[at]).take(FURTHEST) {
            elapsed += self.cycles[later];
            if let Some(aged) = self.machine.after(track, later) {
                track = aged;
                continue;
            }
            let &(_, count) = self.machine.effects[later].waits.iter().find(|it| it.0 == flight.counter)?;
            let younger = Cycles::from(track.own.age.unwrap_or(0).saturating_sub(count));
            let most = (elapsed.min(LONGEST as f64).round() as Cycles).saturating_sub(flight.transfer * (younger + 1));
            return Some(if younger == 0 && self.cycles[later] > SATISFIED { most } else { most.min(flight.latency) });
        }
        None
    }
}

/// The latency of the events that each line raises. Where several instructions share a line, the first counts.
pub(super) fn latencies(
    function: &Function,
    rows: &[Option<&Row>],
    timer: &Timer,
) -> FxHashMap<(u32, EventId), Cycles> {
    let (walk, mut found) = (Walk::new(function, rows, timer, &timer.cost(function)), FxHashMap::default());
    for (index, inst) in function.insts.iter().enumerate().filter(|&(at, _)| rows[at].is_some_and(|it| it.hits > 0)) {
        let timing = timer.time(inst);
        for (track, flight) in walk.machine.born(index).zip(&timing.flights) {
            let is_access = timer.rules.events[flight.event].is_access;
            if let Some(latency) = is_access.then(|| walk.latency(index, track, flight)).flatten() {
                found.entry((inst.line, flight.event)).or_insert(latency);
            }
        }
    }
    found
}
