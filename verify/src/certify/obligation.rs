//! The obligations, and their meaning in SMT.
//!
//! **Counters.** The operations of a queue draw consecutive tickets, and `done` is the last ticket that has completed.
//! A counter shows the tickets that are not done in all its queues, and any number of operations that have no order.
//! Between two *moments* any operations may complete. At each the counter is within its capacity, as issue stalls
//! otherwise, and within the count that is waited for there. An operation is complete once its ticket is done while
//! its queue was in order, or once its counter has been too low to include it.
//!
//! **Wait states** are a clock, which each instruction advances by at least its distance.
//!
//! An obligation names no line and no register, so equal ones recur, and z3 is asked about each only once.

use crate::smt::{self, Answer};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;
use z3::ast::{Bool, Int};
use z3::{Context, Solver};

/// How many answers one thread remembers.
const MOST_REMEMBERED: usize = 100_000;

/// One counter at a point of a stretch of code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Moment {
    /// The last ticket that each queue has given out. Those from before the stretch are 0 or less.
    pub issued: SmallVec<[i32; 2]>,
    /// The count that is waited for, or else the counter's capacity.
    pub at_most: u8,
}

/// A way in which an operation can be shown complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Completion {
    /// Its ticket is done at this moment.
    Done { counter: u8, moment: u16, queue: u8, ticket: i32 },
    /// At one of these moments, of which the last is not included, its counter shows no more than is known to be
    /// pending behind it: the tickets after one of a queue, or else nothing.
    Outnumbered { counter: u8, from: u16, until: u16, behind: Option<(u8, i32)> },
}

/// That an operation is complete in one of these ways.
pub(super) type Claim = SmallVec<[Completion; 2]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Obligation {
    /// These claims follow from what happens to these counters.
    Complete { counters: Vec<Vec<Moment>>, claims: Vec<Claim> },
    /// If `needs` was missing at first and `passed` has gone by, at most `missing` is missing.
    Distance { needs: u8, passed: u8, missing: u8 },
    /// Something is wrong whatever the timing.
    Unmet,
}

/// An obligation as a formula.
#[derive(Default)]
pub(super) struct Formula {
    pub variables: Vec<Int>,
    pub premises: Vec<Bool>,
    pub claims: Vec<Bool>,
}

/// The unknowns of one counter at one moment.
struct Reading {
    done: Vec<Int>,
    count: Int,
}

impl Formula {
    fn variable(&mut self, name: String) -> Int {
        self.variables.push(Int::new_const(name));
        self.variables[self.variables.len() - 1].clone()
    }

    fn readings(&mut self, counter: usize, moments: &[Moment]) -> Vec<Reading> {
        let mut readings = Vec::<Reading>::new();
        for (at, moment) in moments.iter().enumerate() {
            let (mut count, mut done) = (self.variable(format!("counter{counter}.moment{at}.unordered")), Vec::new());
            self.premises.push(count.ge(0));
            for (queue, &issued) in moment.issued.iter().enumerate() {
                let last = self.variable(format!("counter{counter}.moment{at}.queue{queue}.done"));
                self.premises.push(last.le(issued));
                self.premises.extend(readings.last().and_then(|it| it.done.get(queue)).map(|earlier| last.ge(earlier)));
                count += Int::from(issued) - &last;
                done.push(last);
            }
            self.premises.push(count.le(i32::from(moment.at_most)));
            readings.push(Reading { done, count });
        }
        readings
    }

    fn claim_complete(&mut self, counters: &[Vec<Moment>], claims: &[Claim]) {
        let readings: Vec<_> = counters.iter().enumerate().map(|(at, moments)| self.readings(at, moments)).collect();
        let ways = |completion: &Completion| match *completion {
            Completion::Done { counter, moment, queue, ticket } => {
                vec![readings[usize::from(counter)][usize::from(moment)].done[usize::from(queue)].ge(ticket)]
            }
            Completion::Outnumbered { counter, from, until, behind } => {
                let (moments, readings) = (&counters[usize::from(counter)], &readings[usize::from(counter)]);
                let younger =
                    |at: usize| behind.map_or(0, |(queue, ticket)| moments[at].issued[usize::from(queue)] - ticket);
                (from.into()..until.into()).map(|at: usize| readings[at].count.le(younger(at))).collect()
            }
        };
        self.claims.extend(claims.iter().map(|claim| match &claim.iter().flat_map(ways).collect::<Vec<_>>()[..] {
            [] => Bool::from_bool(false),
            [only] => only.clone(),
            several => Bool::or(several),
        }));
    }
}

thread_local! {
    static SOLVER: Solver = smt::solver();
    /// The solver gets a context of its own, as it outlives those in which obligations come up.
    static CONTEXT: Context = {
        smt::afresh(|| SOLVER.with(|_| ()));
        SOLVER.with(|solver| solver.get_context().clone())
    };
    static ANSWERS: RefCell<FxHashMap<Obligation, bool>> = RefCell::default();
}

impl Obligation {
    pub fn formula(&self) -> Formula {
        let mut formula = Formula::default();
        match self {
            Obligation::Complete { counters, claims } => formula.claim_complete(counters, claims),
            &Obligation::Distance { needs, passed, missing } => {
                let [start, now, harmless] =
                    ["start", "now", "harmless"].map(|it| formula.variable(format!("clock.{it}")));
                formula.premises.extend([harmless.le(&start + i32::from(needs)), now.ge(&start + i32::from(passed))]);
                formula.claims.push(harmless.le(&now + i32::from(missing)));
            }
            Obligation::Unmet => formula.claims.push(Bool::from_bool(false)),
        }
        formula
    }

    /// Whether z3 proves it.
    fn holds(&self) -> bool {
        let prove = || {
            let Formula { premises, claims, .. } = self.formula();
            SOLVER.with(|solver| matches!(smt::prove(solver, &premises, &Bool::and(&claims)), Answer::Proved))
        };
        ANSWERS.with_borrow_mut(|answers| {
            answers.get(self).copied().unwrap_or_else(|| {
                if answers.len() == MOST_REMEMBERED {
                    answers.clear();
                }
                *answers.entry(self.clone()).or_insert(CONTEXT.with(|context| z3::with_z3_context(context, prove)))
            })
        })
    }
}

/// A remark on one line of the input.
pub(super) type Note = waitless_ir::Remark;

/// An obligation with the lines that it speaks of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explained {
    pub(super) obligation: Obligation,
    pub(super) notes: Vec<Note>,
}

impl Explained {
    /// An obligation that no solver proves, for what stands against a proof and the certifier does not see.
    pub(crate) fn unmet(note: Note) -> Explained {
        Explained { obligation: Obligation::Unmet, notes: vec![note] }
    }
}

/// Takes the obligations of one function, and puts each to z3.
pub(super) struct Obligations {
    pub rejected_at: Option<u32>,
    pub explained: Option<Vec<Explained>>,
}

impl Obligations {
    pub fn new(explains: bool) -> Self {
        Obligations { rejected_at: None, explained: explains.then(Vec::new) }
    }

    pub fn add(&mut self, obligation: Obligation, line: u32, reason: impl FnOnce() -> String) {
        self.add_with_notes(obligation, line, || vec![Note { line, reason: reason() }]);
    }

    pub fn add_with_notes(&mut self, obligation: Obligation, line: u32, notes: impl FnOnce() -> Vec<Note>) {
        if self.rejected_at.is_none() && !obligation.holds() {
            self.rejected_at = Some(line);
        }
        if let Some(explained) = &mut self.explained {
            explained.push(Explained { obligation, notes: notes() });
        }
    }
}
