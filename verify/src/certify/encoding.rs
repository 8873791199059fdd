//! The machine in SMT, as one operation sees it.
//!
//! A counter counts the operation itself, the older and the younger ones in its queue, and those of other queues.
//! Any of them may complete at any time, but within an intact queue only the oldest. Issue stalls while the counter is
//! full, and a wait while it is above its count. Wait states are a clock, which each instruction advances by at least
//! its distance. Nothing here mentions the dataflow's rules: z3 has to find that its claims follow.

use crate::smt::{self, Answer};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use z3::ast::{Bool, Int};
use z3::{Context, Solver};

/// What happens to one event between the start of a block, or its issue, and a claim about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Journey {
    pub capacity: u8,
    /// The age that is assumed at the start; none if its queue is not intact.
    pub start: Option<u8>,
    /// How many operations have joined its queue since.
    pub issued: u8,
    /// Whether an access has upset its queue since.
    pub is_upset: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Claim {
    /// The event is over after its journey and a wait for this count, if there is one.
    Over(Journey, Option<u8>),
    /// If it is pending after its journey, it has at least this age.
    Aged(Journey, u8),
    /// If `needs` was missing at first and `passed` has gone by, at most `missing` is missing.
    Distance { needs: u8, passed: u8, missing: u8 },
}

thread_local! {
    static SOLVER: Solver = smt::solver();
    /// The solver gets a context of its own, as it outlives those in which claims come up.
    static CONTEXT: Context = {
        smt::afresh(|| SOLVER.with(|_| ()));
        SOLVER.with(|solver| solver.get_context().clone())
    };
    /// Claims name no register and no instruction, so the same few recur in all code.
    static ANSWERS: RefCell<FxHashMap<Claim, bool>> = RefCell::default();
}

impl Claim {
    /// Whether z3 proves it.
    pub fn holds(self) -> bool {
        let prove = || {
            let (premises, claim) = self.encode();
            SOLVER.with(|solver| matches!(smt::prove(solver, &premises, &claim), Answer::Proved))
        };
        let ask = || CONTEXT.with(|context| z3::with_z3_context(context, prove));
        ANSWERS.with_borrow_mut(|answers| *answers.entry(self).or_insert_with(ask))
    }

    fn encode(self) -> (Vec<Bool>, Bool) {
        match self {
            Claim::Over(journey, wait) => {
                let (mut premises, end) = journey.encode();
                premises.extend(wait.map(|count| end.count().le(i64::from(count))));
                (premises, end.pending.not())
            }
            Claim::Aged(journey, age) => {
                let (premises, end) = journey.encode();
                (premises, end.pending.implies(end.intact & end.younger.ge(i64::from(age))))
            }
            Claim::Distance { needs, passed, missing } => {
                let [harmless, start, end] = ["harmless", "start", "end"].map(Int::new_const);
                let premises = vec![harmless.le(&start + i64::from(needs)), end.ge(&start + i64::from(passed))];
                (premises, harmless.le(&end + i64::from(missing)))
            }
        }
    }
}

/// A counter at one moment.
struct State {
    pending: Bool,
    /// Whether the operation's queue still completes in order.
    intact: Bool,
    older: Int,
    younger: Int,
    others: Int,
}

impl State {
    /// Any state that a counter of this capacity can be in.
    fn new(moment: &str, capacity: u8, premises: &mut Vec<Bool>) -> State {
        let [older, younger, others] =
            ["older", "younger", "others"].map(|name| Int::new_const(format!("{name}_{moment}")));
        let [pending, intact] = ["pending", "intact"].map(|name| Bool::new_const(format!("{name}_{moment}")));
        let state = State { pending, intact, older, younger, others };
        premises.extend([
            state.older.ge(0),
            state.younger.ge(0),
            state.others.ge(0),
            state.count().le(i64::from(capacity)),
        ]);
        state
    }

    fn count(&self) -> Int {
        self.pending.ite(&Int::from_i64(1), &Int::from_i64(0)) + &self.older + &self.younger + &self.others
    }
}

impl Journey {
    /// The premises, and the state at its end. Other queues may issue and complete freely on the way.
    fn encode(self) -> (Vec<Bool>, State) {
        let mut premises = Vec::new();
        let (start, end) =
            (State::new("start", self.capacity, &mut premises), State::new("end", self.capacity, &mut premises));
        premises.extend(self.start.map(|age| start.pending.implies(&start.intact & start.younger.ge(i64::from(age)))));
        let completed = Int::new_const("younger_completed");
        premises.extend([
            end.pending.implies(&start.pending),
            end.intact.iff(&start.intact & Bool::from_bool(!self.is_upset)),
            end.older.le(&start.older),
            completed.ge(0),
            end.younger.eq(&start.younger + i64::from(self.issued) - &completed),
            // In an intact queue, an operation completes only after all older ones.
            (&end.intact & completed.gt(0)).implies(end.pending.not()),
            (&end.intact & &start.pending & end.pending.not()).implies(end.older.eq(0)),
        ]);
        (premises, end)
    }
}
