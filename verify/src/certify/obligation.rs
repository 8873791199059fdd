//! The obligations, and their meaning in SMT.
//!
//! **Counters** are those of [`crate::smt::counter`]. At each moment a counter is within its capacity, as issue stalls
//! otherwise, and within the count that is waited for there. An operation is complete once its ticket is done while
//! its queue was in order, or once its counter has been too low to include it.
//!
//! **Wait states** are a clock, which each instruction advances by at least its distance.
//!
//! An obligation names no line and no register, so equal ones recur, and z3 is asked about each only once.

use crate::smt::{self, counter::Reading};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;
use waitless_ir::Remark;
use waitless_ir::spec::CounterId;
use z3::ast::{Ast, Bool, Int};
use z3::{Context, FuncDecl, Solver};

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

/// A place in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Ticket {
    /// The queue, by its place in a [`Moment`].
    pub queue: usize,
    pub number: i32,
}

/// A way in which an operation can be shown complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Completion {
    /// Its ticket is done at this moment.
    Done { counter: CounterId, moment: u16, ticket: Ticket },
    /// At one of these moments, of which the last is not included, its counter shows no more than is known to be
    /// pending behind it: the tickets after one of a queue, or else nothing.
    Outnumbered { counter: CounterId, from: u16, until: u16, behind: Option<Ticket> },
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
struct Formula {
    symbols: Vec<FuncDecl>,
    premises: Vec<Bool>,
    claims: Vec<Bool>,
}

fn variable(name: String, symbols: &mut Vec<FuncDecl>) -> Int {
    let variable = Int::new_const(name);
    symbols.push(variable.decl());
    variable
}

impl Formula {
    fn readings(&mut self, counter: usize, moments: &[Moment]) -> Vec<Reading> {
        let mut readings = Vec::<Reading>::new();
        for (at, Moment { issued, at_most }) in moments.iter().enumerate() {
            let variable = |name: &str| variable(format!("counter{counter}.moment{at}.{name}"), &mut self.symbols);
            let (issued, at_most) = (issued.iter().map(|&it| Int::from(it)).collect_vec(), i32::from(*at_most).into());
            let earlier = readings.last().map_or(&[][..], |it| &it.done);
            readings.push(Reading::any(&issued, &at_most, earlier, variable, &mut self.premises));
        }
        readings
    }

    fn claim_complete(&mut self, counters: &[Vec<Moment>], claims: &[Claim]) {
        let readings: Vec<_> = counters.iter().enumerate().map(|(at, moments)| self.readings(at, moments)).collect();
        let ways = |completion: &Completion| match *completion {
            Completion::Done { counter, moment, ticket } => {
                vec![readings[counter.index()][usize::from(moment)].done[ticket.queue].ge(ticket.number)]
            }
            Completion::Outnumbered { counter, from, until, behind } => {
                let (moments, readings) = (&counters[counter.index()], &readings[counter.index()]);
                let younger = |at: usize| behind.map_or(0, |it| moments[at].issued[it.queue] - it.number);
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
    fn formula(&self) -> Formula {
        let mut formula = Formula::default();
        match self {
            Obligation::Complete { counters, claims } => formula.claim_complete(counters, claims),
            &Obligation::Distance { needs, passed, missing } => {
                let [start, now, harmless] =
                    ["start", "now", "harmless"].map(|it| variable(format!("clock.{it}"), &mut formula.symbols));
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
            SOLVER.with(|solver| smt::proves(solver, &premises, &Bool::and(&claims)))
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

/// An obligation in SMT-LIB, with the lines that it speaks of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    pub(super) declarations: Vec<String>,
    pub(super) premises: Vec<String>,
    pub(super) claims: Vec<String>,
    pub(super) notes: Vec<Remark>,
}

impl Query {
    pub(super) fn new(symbols: &[FuncDecl], premises: &[Bool], claims: &[Bool]) -> Query {
        let one_line = |text: String| text.split_whitespace().join(" ");
        let [premises, claims] =
            [premises, claims].map(|terms| terms.iter().map(Bool::to_string).map(one_line).collect());
        let declarations = symbols.iter().map(FuncDecl::to_string).map(one_line).unique().collect();
        Query { declarations, premises, claims, notes: Vec::new() }
    }

    pub(super) fn on(self, line: u32, reason: String) -> Query {
        Query { notes: vec![Remark { line, reason }], ..self }
    }

    /// An obligation that no solver proves, for what stands against a proof and the certifier does not see.
    pub(crate) fn unmet(note: Remark) -> Query {
        Query { claims: vec!["false".into()], notes: vec![note], ..Query::default() }
    }
}

/// What the certifier has made of a certificate.
#[derive(Clone, Debug)]
pub struct Certification {
    /// The line of the first obligation that z3 does not prove.
    pub rejected_at: Option<u32>,
    /// The obligations, if they were asked for.
    pub obligations: Option<Vec<Query>>,
}

impl Certification {
    pub(super) fn new(explains: bool) -> Self {
        Certification { rejected_at: None, obligations: explains.then(Vec::new) }
    }

    pub(super) fn record(&mut self, holds: bool, line: u32, query: impl FnOnce() -> Query) {
        self.rejected_at = self.rejected_at.or((!holds).then_some(line));
        self.obligations.iter_mut().zip([query]).for_each(|(all, query)| all.push(query()));
    }

    pub(super) fn add(&mut self, obligation: Obligation, line: u32, reason: impl FnOnce() -> String) {
        self.add_with_notes(obligation, line, || vec![Remark { line, reason: reason() }]);
    }

    /// Adds an obligation that cannot be met.
    pub(super) fn refuse(&mut self, line: u32, reason: &str) {
        self.add(Obligation::Unmet, line, || reason.into());
    }

    pub(super) fn add_with_notes(&mut self, obligation: Obligation, line: u32, notes: impl FnOnce() -> Vec<Remark>) {
        self.record(self.rejected_at.is_some() || obligation.holds(), line, || {
            let Formula { symbols, premises, claims } = obligation.formula();
            Query { notes: notes(), ..Query::new(&symbols, &premises, &claims) }
        });
    }
}
