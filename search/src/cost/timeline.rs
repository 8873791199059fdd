//! One wave's clock: what it has in flight, and when each thing ends.
//!
//! The wave issues in order. An instruction starts once its counts are met, its ALU operands are ready, its unit is
//! free, and its counters and its path to memory have room. Every step takes a maximum or a minimum or adds a constant,
//! so a timeline that is nowhere
//! later than another stays so under the same instructions. Extraction relies on that to drop the other.

use crate::cost::sharing::{Path, Work};
use smallvec::SmallVec;
use waitless_ir::Reg;
use waitless_ir::spec::{CounterId, Counts, EventId};

/// A time or a duration of the model.
pub(crate) type Cycles = u32;

/// The time of what has not been asked for.
const NEVER: Cycles = Cycles::MAX;

/// An event that an instruction raises.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flight {
    pub event: EventId,
    pub counter: CounterId,
    pub capacity: u8,
    pub queue: u8,
    pub in_order: bool,
    pub latency: Cycles,
    pub transfer: Cycles,
    pub cold: Cycles,
    pub path: Option<Path>,
    pub backlog: Cycles,
}

/// What the model says about one instruction. The keys of `model/latencies.toml` explain the fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timing {
    /// With `barrier` and `pause`.
    pub issue: Cycles,
    pub barrier: Cycles,
    pub pause: Cycles,
    pub result: Cycles,
    pub unit: u8,
    pub busy: Cycles,
    pub drains_alu: bool,
    pub drains_all: bool,
    pub jump: Cycles,
    /// Whether it is a wait instruction, whose issue overlaps its stall.
    pub only_waits: bool,
    pub counts: Counts,
    pub flights: SmallVec<[Flight; 2]>,
    pub reads: SmallVec<[Reg; 6]>,
    /// The results that are not ready when the next instruction starts.
    pub writes: SmallVec<[Reg; 2]>,
    pub work: Work,
}

impl Timing {
    /// Whether a later instruction reads one of its late results.
    pub fn feeds(&self, later: &Timing) -> bool {
        self.writes.iter().any(|reg| later.reads.iter().any(|&read| reg.overlaps(read)))
    }
}

/// What held an instruction up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Cause {
    #[default]
    None,
    Counter(CounterId),
    Result,
    Matrix,
    Unit,
    Path(Path),
    Barrier,
    Pause,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Flying {
    counter: CounterId,
    queue: u8,
    end: Cycles,
}

/// The state of the clock. It holds only what ends after `now`.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Timeline {
    pub now: Cycles,
    /// Sorted.
    flying: SmallVec<[Flying; 12]>,
    results: SmallVec<[(Reg, Cycles); 6]>,
    /// When each unit is free.
    units: [Cycles; 2],
    /// When each [`Path`] has done all its transfers.
    paths: [Cycles; 2],
    /// When the first load from a cold cache is back. No other comes back sooner.
    warm: Cycles,
}

impl Clone for Timeline {
    /// Copies whole slices, which a derived clone would not: the search spends much of its time here.
    fn clone(&self) -> Timeline {
        let (flying, results) = (SmallVec::from_slice(&self.flying), SmallVec::from_slice(&self.results));
        Timeline { flying, results, ..*self }
    }
}

impl Timeline {
    /// The start of a kernel, whose caches are cold.
    pub fn cold() -> Timeline {
        Timeline { warm: NEVER, ..Timeline::default() }
    }

    /// The soonest that an event which starts no earlier than now can be back from a cold cache.
    pub fn warm(&self, flight: &Flight) -> Cycles {
        if flight.cold == 0 { 0 } else { self.warm.min(self.now + flight.cold) }
    }

    /// When the counter will have dropped to `count`.
    fn reaches(&self, counter: CounterId, count: u8) -> Cycles {
        if self.flying.len() <= usize::from(count) {
            return 0;
        }
        let mut ends: SmallVec<[Cycles; 32]> =
            self.flying.iter().filter(|it| it.counter == counter).map(|it| it.end).collect();
        ends.sort_unstable();
        ends.len().checked_sub(usize::from(count) + 1).map_or(0, |at| ends[at])
    }

    /// Lets time pass until `time`, unless it already has.
    pub fn advance(&mut self, time: Cycles) {
        if time > self.now {
            self.now = time;
            self.flying.retain(|it| it.end > time);
            self.results.retain(|&mut (_, ready)| ready > time);
        }
    }

    /// When an instruction could start, and what it would wait for last. A wait starts when it ends.
    pub fn start(&self, timing: &Timing) -> (Cycles, Cause) {
        let (mut latest, mut cause) = (self.now + if timing.only_waits { timing.issue } else { 0 }, Cause::None);
        let mut hold = |time: Cycles, why: Cause| {
            if time > latest {
                (latest, cause) = (time, why);
            }
        };
        let room = timing.flights.iter().map(|flight| (flight.counter, flight.capacity.saturating_sub(1)));
        for (counter, count) in timing.counts.iter().copied().chain(room) {
            hold(self.reaches(counter, count), Cause::Counter(counter));
        }
        for &(reg, ready) in &self.results {
            if timing.drains_alu || timing.reads.iter().any(|read| read.overlaps(reg)) {
                hold(ready, Cause::Result);
            }
        }
        if timing.drains_all {
            self.flying.iter().for_each(|it| hold(it.end, Cause::End));
        }
        if let Some(unit) = usize::from(timing.unit).checked_sub(1) {
            hold(self.units[unit], if unit == 0 { Cause::Matrix } else { Cause::Unit });
        }
        for (path, flight) in timing.flights.iter().filter_map(|it| Some((it.path?, it))) {
            hold(self.paths[path as usize].saturating_sub(flight.backlog), Cause::Path(path));
        }
        (latest, cause)
    }

    /// Runs an instruction, and returns how long it stalled and why.
    pub fn run(&mut self, timing: &Timing) -> (Cycles, Cause) {
        let (earliest, (start, cause)) =
            (self.now + if timing.only_waits { timing.issue } else { 0 }, self.start(timing));
        if let Some(unit) = usize::from(timing.unit).checked_sub(1) {
            self.units[unit] = start + timing.busy;
        }
        for flight in &timing.flights {
            let ahead = self.flying.iter().rfind(|it| flight.in_order && it.queue == flight.queue);
            let mut back = (start + flight.latency).max(ahead.map_or(0, |it| it.end));
            if flight.cold > 0 {
                self.warm = self.warm.min(start + flight.cold);
                back = back.max(self.warm);
            }
            if let Some(path) = flight.path {
                self.paths[path as usize] = self.paths[path as usize].max(start) + flight.transfer;
            }
            let end = back + flight.transfer;
            if end > start {
                let added = Flying { counter: flight.counter, queue: flight.queue, end };
                self.flying.insert(self.flying.partition_point(|it| *it <= added), added);
            }
        }
        self.results.extend(timing.writes.iter().map(|&reg| (reg, start + timing.result)));
        self.advance(start + if timing.only_waits { 0 } else { timing.issue });
        (start - earliest, cause)
    }

    /// When an execution unit, counted from 1, can take another instruction.
    pub fn free(&self, unit: usize) -> Cycles {
        self.units[unit - 1].max(self.now)
    }

    /// Restarts the clock at 0.
    pub fn rebase(&mut self) {
        let now = std::mem::take(&mut self.now);
        self.flying.iter_mut().for_each(|it| it.end -= now);
        self.results.iter_mut().for_each(|(_, ready)| *ready -= now);
        self.results.sort_unstable();
        self.units = self.units.map(|free| free.saturating_sub(now));
        self.paths = self.paths.map(|free| free.saturating_sub(now));
        self.warm = if self.warm == NEVER { NEVER } else { self.warm.saturating_sub(now) };
    }

    /// Whether nothing in it ends later than in `other`.
    pub fn is_no_later(&self, other: &Timeline) -> bool {
        let is_matched = |&(reg, ready): &(Reg, Cycles)| {
            ready <= other.now || other.results.iter().any(|&(whole, later)| whole.contains(reg) && ready <= later)
        };
        self.now <= other.now
            && (0..2).all(|unit| self.units[unit] <= other.units[unit].max(other.now))
            && (0..2).all(|path| self.paths[path] <= other.paths[path].max(other.now))
            && self.warm <= other.warm.max(other.now)
            && self.results.iter().all(is_matched)
            && self.ages().all(|(queue, age, end)| end <= other.now || end <= other.end_of(queue, age))
    }

    /// How unlike two timelines that both stand at 0 are.
    pub fn distance(&self, other: &Timeline) -> u32 {
        let beyond = |this: &Timeline, other: &Timeline| -> u32 {
            this.ages().map(|(queue, age, end)| end.saturating_sub(other.end_of(queue, age))).sum()
        };
        beyond(self, other) + beyond(other, self)
    }

    /// Each event in flight: its queue, how many of that queue end after it, and its end.
    fn ages(&self) -> impl Iterator<Item = (u8, usize, Cycles)> + '_ {
        let queues = self.flying.chunk_by(|left, right| left.queue == right.queue);
        queues.flat_map(|queue| queue.iter().rev().enumerate().map(|(age, it)| (it.queue, age, it.end)))
    }

    /// When all but `age` events of a queue will have ended.
    pub fn end_of(&self, queue: u8, age: usize) -> Cycles {
        let last = self.flying.iter().rposition(|it| it.queue == queue);
        let found = last.and_then(|last| self.flying.get(last.checked_sub(age)?)).filter(|it| it.queue == queue);
        found.map_or(self.now, |it| it.end)
    }
}
