//! The one way in which waitless asks z3 for a proof.
//!
//! The bindings swallow z3's errors, and a dropped assertion can only turn `Unsat` into `Sat`. So only `Unsat` counts
//! as a proof, and only once the premises are known to be satisfiable.

use std::time::Duration;
use z3::ast::Bool;
use z3::{Model, Params, SatResult, Solver};

/// How much work z3 may spend on a query. Unlike a time limit, this gives the same answer on every machine.
const EFFORT: u32 = 200_000_000;
/// Ends a query that is stuck in work which z3 hardly counts.
const TIME: Duration = Duration::from_secs(120);

/// The answer to "does this claim follow?".
pub enum Answer {
    /// It follows, and the premises can hold.
    Proved,
    /// It fails in this model.
    Refuted(Model),
    /// The premises contradict each other.
    Vacuous,
    /// z3 gave up.
    Unknown,
}

/// A solver with the limits on effort and time.
pub fn solver() -> Solver {
    solver_with_effort(EFFORT)
}

pub(crate) fn solver_with_effort(effort: u32) -> Solver {
    limited(effort, TIME)
}

fn limited(effort: u32, time: Duration) -> Solver {
    let (solver, mut params) = (Solver::new(), Params::new());
    params.set_u32("rlimit", effort);
    params.set_u32("timeout", time.as_millis() as u32);
    solver.set_params(&params);
    solver
}

/// Runs `work` with a z3 that has seen nothing else. Its cores, models and effort depend on all that it has seen, and
/// so would a function's findings on the functions that its thread has checked before.
pub(crate) fn afresh<T: Send + Sync>(work: impl FnOnce() -> T + Send + Sync) -> T {
    z3::with_z3_config(&z3::Config::new(), work)
}

/// Whether `claim` follows from `premises` and what `solver` holds. The solver is left as it was.
pub fn prove(solver: &Solver, premises: &[Bool], claim: &Bool) -> Answer {
    solver.push();
    premises.iter().for_each(|premise| solver.assert(premise));
    let answer = match solver.check() {
        SatResult::Unsat => Answer::Vacuous,
        SatResult::Unknown => Answer::Unknown,
        SatResult::Sat => {
            solver.assert(claim.not());
            match solver.check() {
                SatResult::Unsat => Answer::Proved,
                SatResult::Sat => solver.get_model().map_or(Answer::Unknown, Answer::Refuted),
                SatResult::Unknown => Answer::Unknown,
            }
        }
    };
    solver.pop(1);
    answer
}

#[cfg(test)]
mod tests {
    use super::*;
    use z3::ast::BV;

    #[test]
    fn a_query_that_outlasts_either_limit_is_unknown() {
        // The claim is true, as the number is prime, but far beyond a SAT solver.
        let prime = BV::from_u64(u64::MAX - 58, 64).zero_ext(64);
        let [left, right] = ["left", "right"].map(|name| BV::new_const(name, 63).zero_ext(65));
        let claim = left.bvmul(&right).eq(&prime).not();
        for solver in [limited(50_000, TIME), limited(u32::MAX, Duration::from_millis(100))] {
            assert!(matches!(prove(&solver, &[], &claim), Answer::Unknown));
        }
    }
}
