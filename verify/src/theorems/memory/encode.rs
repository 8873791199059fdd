//! Every execution of a [`System`], as a formula over the moments at which things happen.
//!
//! - **Waves** issue in order. A wait ends when few enough of a counter's events are still to be reported.
//! - **A write** passes through every level in turn. It is reported once it reaches the first level that may serve
//!   it, and rests there, dirty, for as long as it likes.
//! - **A read** takes at each level either the last write that passed, or a line that was requested at any moment since
//!   that write and since the last invalidate. So any line may be fetched or evicted at any time, as other waves could
//!   cause. A level that may not serve the read sends it on at once.
//! - **Between two levels**, only requests for one address keep their order. A write-back stays behind all writes.
//! - **LDS** is one memory without caches, which each wave reaches in order.
//!
//! Which waves share a cache is left to the solver, within what their scope guarantees.

use super::litmus::Action;
use super::system::{Effect, Op, System};
use crate::theorems::terms::{FALSE, Num, TRUE, Truth, all, some};
use itertools::Itertools;

/// A point in time. No two are simultaneous: the older variable wins a tie.
#[derive(Clone, Copy)]
struct Moment {
    number: usize,
    time: Num,
}

impl Moment {
    fn before(self, other: Moment) -> Truth {
        if self.number < other.number { self.time.le(other.time) } else { self.time.lt(other.time) }
    }

    fn between(self, first: Moment, last: Moment) -> Truth {
        first.before(self) & self.before(last)
    }
}

/// A read's dealings with one level.
#[derive(Clone, Copy)]
struct Lookup {
    /// Whether the level is asked at all.
    reached: Truth,
    /// When.
    asked: Moment,
    /// Whether the answer is a line from the next level.
    fetched: Truth,
    /// When that line was requested.
    requested: Moment,
}

/// An instruction's execution.
struct Execution<'s> {
    op: &'s Op,
    wave: usize,
    issued: Moment,
    /// When it reaches each level that it travels to. A load has only the first.
    arrives: Vec<Moment>,
    /// When each of its events is reported.
    reports: Vec<Moment>,
    lookups: Vec<Lookup>,
    read: Num,
}

impl Execution<'_> {
    fn access(&self) -> Option<(usize, Action)> {
        match self.op.effect {
            Effect::Global { place, action, .. } | Effect::Lds { place, action, .. } => Some((place, action)),
            _ => None,
        }
    }

    fn place(&self) -> Option<usize> {
        self.access().map(|(place, _)| place)
    }

    fn written(&self) -> Option<Num> {
        match self.access()?.1 {
            Action::Store(value) => Some(value.into()),
            Action::Add(value, _) => Some(self.read + value),
            _ => None,
        }
    }

    fn writes(&self) -> bool {
        matches!(self.access(), Some((_, Action::Store(_) | Action::Add(..))))
    }

    fn is_rmw(&self) -> bool {
        matches!(self.access(), Some((_, Action::Add(..))))
    }

    fn is_vector(&self) -> bool {
        matches!(self.op.effect, Effect::Global { .. } | Effect::Maintain { .. })
    }

    fn invalidates(&self, level: usize) -> bool {
        matches!(self.op.effect, Effect::Maintain { invalidates, .. } if invalidates >> level & 1 == 1)
    }

    fn is_served_by(&self, level: usize) -> bool {
        !matches!(self.op.effect, Effect::Global { served_by, .. } if served_by >> level & 1 == 0)
    }

    /// The level that it must reach before it is reported.
    fn depth(&self) -> usize {
        match self.op.effect {
            Effect::Global { served_by, .. } if self.writes() => served_by.trailing_zeros() as usize,
            Effect::Maintain { writes_back, .. } => (u8::BITS - writes_back.leading_zeros()) as usize,
            _ => 0,
        }
    }
}

/// The executions of a system.
pub(super) struct Encoding {
    /// What holds in every execution.
    pub machine: Truth,
    /// The conditions of the forbidden outcome.
    pub outcome: Vec<Truth>,
}

struct Encoder<'s> {
    system: &'s System,
    facts: Vec<Truth>,
    moments: usize,
    /// Whether two waves share a level.
    shares: Vec<Vec<Vec<Truth>>>,
}

pub(super) fn encode(system: &System) -> Encoding {
    let mut encoder = Encoder { system, facts: Vec::new(), moments: 0, shares: Vec::new() };
    encoder.place_waves();
    let mut runs = Vec::new();
    for (wave, ops) in system.waves.iter().enumerate() {
        let first = runs.len();
        for op in ops {
            let run = encoder.issue(op, wave, &runs[first..]);
            runs.push(run);
        }
    }
    for [one, other] in runs.iter().array_combinations() {
        encoder.order(one, other);
    }
    for run in &runs {
        (0..run.lookups.len()).for_each(|level| encoder.look_up(run, level, &runs));
    }
    let read = runs.iter().filter_map(|run| Some(run.read.is(run.op.reads?)));
    let ends = system.ends.iter().map(|&(place, value)| ends_as(place, value, &runs));
    Encoding { machine: all(encoder.facts), outcome: read.chain(ends).collect() }
}

/// Whether the last write to reach memory has this value.
fn ends_as(place: usize, value: i64, runs: &[Execution]) -> Truth {
    let writes = runs.iter().filter(|run| run.place() == Some(place));
    let writes: Vec<(Moment, Num)> = writes.filter_map(|run| Some((*run.arrives.last()?, run.written()?))).collect();
    let is_last = |moment: Moment| all(writes.iter().map(|&(other, _)| !moment.before(other)));
    some(writes.iter().map(|&(moment, written)| written.is(value) & is_last(moment)))
}

impl<'s> Encoder<'s> {
    fn moment(&mut self, name: &str, after: Option<Moment>) -> Moment {
        self.moments += 1;
        let moment = Moment { number: self.moments, time: Num::any(name) };
        self.facts.extend(after.map(|after| after.before(moment)));
        moment
    }

    /// Makes the sharing of caches a tree.
    fn place_waves(&mut self) {
        let waves = self.system.waves.len();
        for level in 0..=self.system.caches {
            let mut shares = vec![vec![TRUE; waves]; waves];
            for [one, other] in (0..waves).array_combinations().filter(|&[a, b]| level < self.system.meet[a][b]) {
                shares[one][other] = Truth::any("shares");
                shares[other][one] = shares[one][other];
                self.facts.extend(self.shares.last().map(|nearer| nearer[one][other].implies(shares[one][other])));
            }
            let joined = |it: Vec<usize>| (shares[it[0]][it[1]] & shares[it[1]][it[2]]).implies(shares[it[0]][it[2]]);
            self.facts.extend((0..waves).permutations(3).map(joined));
            self.shares.push(shares);
        }
    }

    fn share(&self, level: usize, one: &Execution, other: &Execution) -> Truth {
        if one.is_vector() { self.shares[level][one.wave][other.wave] } else { TRUE }
    }

    /// Starts an instruction after the `earlier` ones of its wave.
    fn issue(&mut self, op: &'s Op, wave: usize, earlier: &[Execution]) -> Execution<'s> {
        let issued = self.moment("issued", earlier.last().map(|run| run.issued));
        // No wait could cover an invalidate that no counter counts, so it must act before its wave goes on.
        let uncounted =
            earlier.last().filter(|run| run.is_vector() && run.op.events.is_empty() && run.access().is_none());
        self.facts.extend(uncounted.map(|run| run.arrives[0].before(issued)));
        let reported = || earlier.iter().flat_map(|run| run.op.events.iter().zip(run.reports.iter().copied()));
        for &(counter, count) in &op.waits {
            let over = reported().filter(|&(&(own, _), _)| own == counter).map(|(_, it)| it.before(issued));
            self.facts.extend(over.combinations(usize::from(count) + 1).map(some));
        }
        let (arrives, reports, lookups) = Default::default();
        let mut run = Execution { op, wave, issued, arrives, reports, lookups, read: Num::any("read") };
        let top = if run.is_vector() { self.system.caches } else { 0 };
        for _ in 0..=if run.writes() { top } else { run.depth() } {
            let arrives = self.moment("arrives", Some(run.arrives.last().copied().unwrap_or(issued)));
            run.arrives.push(arrives);
        }
        if matches!(run.access(), Some((_, Action::Load | Action::Add(..)))) {
            run.lookups = self.lookups(&run, top);
        }
        for event @ (_, queue) in &op.events {
            let report = self.moment("reported", Some(run.arrives[run.depth()]));
            self.facts.extend(run.lookups.iter().map(|it| it.reached.implies(it.asked.before(report))));
            let older = reported().filter(|&(other, _)| queue.is_some() && other == event);
            self.facts.extend(older.map(|(_, it)| it.before(report)));
            run.reports.push(report);
        }
        run
    }

    fn lookups(&mut self, run: &Execution, top: usize) -> Vec<Lookup> {
        let mut lookups: Vec<Lookup> = Vec::new();
        for level in 0..=top {
            let below = lookups.last().copied();
            let reached = below.map_or(TRUE, |below| below.reached & below.fetched);
            let asked = match below {
                Some(below) if level > run.depth() => self.moment("asked", Some(below.requested)),
                _ => run.arrives[level],
            };
            let fetched = if level == top { FALSE } else { Truth::any("fetched") };
            let mut requested = asked;
            if level < top && run.is_served_by(level) {
                requested = self.moment("requested", None);
                self.facts.push(requested.before(asked));
            }
            // A read-modify-write fetches its line before its own write can leave.
            if run.is_rmw() && level > run.depth() {
                self.facts.push(asked.before(run.arrives[level]));
            }
            lookups.push(Lookup { reached, asked, fetched, requested });
        }
        lookups
    }

    /// The orders between two instructions. If they are of one wave, `one` comes first.
    fn order(&mut self, one: &Execution, other: &Execution) {
        let orders = self.system.orders;
        let (same_wave, in_order) = (one.wave == other.wave, one.arrives[0].before(other.arrives[0]));
        if let (Effect::Lds { flat: first, .. }, Effect::Lds { flat: second, .. }) = (one.op.effect, other.op.effect) {
            self.facts.extend((same_wave && (first == second || orders.flat)).then_some(in_order));
        }
        if !one.is_vector() || !other.is_vector() {
            return;
        }
        let same_place = one.place().is_some() && one.place() == other.place();
        if same_wave && (same_place || one.access().is_none() || other.access().is_none() || orders.arrival) {
            self.facts.push(in_order);
        } else if orders.arrival {
            self.facts.push(self.share(0, one, other).implies(one.issued.before(other.issued).iff(in_order)));
        }
        for (first, second) in [(one, other), (other, one)].into_iter().filter(|(first, _)| first.writes()) {
            for level in 0..second.arrives.len() - 1 {
                if same_place || second.access().is_none() || orders.departure && level == 0 && !same_wave {
                    let ahead = |level: usize| first.arrives[level].before(second.arrives[level]);
                    self.facts.push((self.share(level, first, second) & ahead(level)).implies(ahead(level + 1)));
                }
            }
        }
    }

    /// Where a read's answer from one level comes from.
    fn look_up(&mut self, run: &Execution, level: usize, runs: &[Execution]) {
        let Lookup { reached, asked, fetched, requested } = run.lookups[level];
        let next = run.lookups.get(level + 1).map(|it| it.asked);
        let others = || runs.iter().filter(|other| !std::ptr::eq(*other, run));
        let rivals = || others().filter(|it| it.place() == run.place()).map(|it| (it, self.share(level, run, it)));
        let writes: Vec<(&Execution, Truth)> = rivals().filter(|(rival, _)| rival.writes()).collect();
        let fetches = rivals().filter_map(|(other, shared)| {
            let lookup = other.lookups.get(level)?;
            Some((lookup, other.lookups.get(level + 1)?.asked, shared & lookup.reached & lookup.fetched))
        });
        let fetches: Vec<(&Lookup, Moment, Truth)> = fetches.collect();
        let invalidates = others().filter(|it| next.is_some() && it.invalidates(level));
        let invalidates: Vec<(Moment, Truth)> =
            invalidates.map(|it| (it.arrives[0], self.share(level, run, it))).collect();
        let no_write_since =
            |since: Moment| all(writes.iter().map(|&(it, shared)| !(shared & it.arrives[level].between(since, asked))));

        let hit = |&(write, shared): &(&Execution, Truth)| {
            let arrived = write.arrives[level];
            let rests = next.is_some() && level >= write.depth() && write.is_served_by(level);
            let is_dirty = |when: Moment| if rests { when.before(write.arrives[level + 1]) } else { FALSE };
            let survives =
                |&(when, shared): &(Moment, Truth)| (shared & when.between(arrived, asked)).implies(is_dirty(when));
            let is_usable = match run.is_served_by(level) {
                // A read-modify-write that passes by has no value yet.
                true => (!write.is_rmw() || level >= write.depth()).into(),
                false => is_dirty(asked) & !run.is_rmw(),
            };
            let replaced = some(fetches.iter().map(|&(it, _, both)| both & it.requested.between(arrived, asked)));
            let is_last = shared & arrived.before(asked) & no_write_since(arrived) & !replaced;
            let agrees = write.written().map_or(FALSE, |value| run.read.is(value));
            is_usable & is_last & all(invalidates.iter().map(survives)) & agrees
        };
        let mut answers: Vec<Truth> = writes.iter().map(hit).collect();
        let mut facts = Vec::new();
        match next {
            None => answers.push(run.read.is(0) & all(writes.iter().map(|(it, _)| asked.before(it.arrives[level])))),
            Some(next) => {
                facts.push(no_write_since(requested));
                facts.extend(invalidates.iter().map(|&(when, shared)| !(shared & when.between(requested, asked))));
                for &(write, shared) in &writes {
                    let ahead = write.arrives[level].before(requested);
                    facts.push(shared.implies(ahead.iff(write.arrives[level + 1].before(next))));
                }
                // A cache has one line for an address, so a later read never gets an older one.
                for &(other, other_next, both) in &fetches {
                    let is_older = other.requested.before(requested) & other_next.before(next);
                    facts.push((both & other.asked.before(asked)).implies(is_older));
                }
            }
        }
        self.facts.push(reached.implies(fetched.choose(all(facts), some(answers))));
    }
}
