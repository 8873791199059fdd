//! The one way in which waitless asks z3 for a proof.
//!
//! The bindings swallow z3's errors, and a dropped assertion can only turn `Unsat` into `Sat`. So only `Unsat` counts
//! as a proof, and only once the premises are known to be satisfiable.

pub(crate) mod counter;

use std::time::Duration;
use z3::ast::Bool;
use z3::{Params, SatResult, Solver};

/// How much work z3 may spend on a query. Unlike a time limit, this gives the same answer on every machine.
const EFFORT: u32 = 200_000_000;
/// Ends a query that is stuck in work which z3 hardly counts.
const TIME: Duration = Duration::from_secs(120);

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

/// Whether z3 shows that the premises can hold, and that `claim` then does. The solver is left as it was.
pub fn proves(solver: &Solver, premises: &[Bool], claim: &Bool) -> bool {
    solver.push();
    premises.iter().for_each(|premise| solver.assert(premise));
    let is_proved = solver.check() == SatResult::Sat && refutes(solver, &claim.not());
    solver.pop(1);
    is_proved
}

/// Whether z3 shows that a formula cannot hold.
pub fn refutes(solver: &Solver, formula: &Bool) -> bool {
    solver.push();
    solver.assert(formula);
    let answer = solver.check();
    solver.pop(1);
    answer == SatResult::Unsat
}

#[cfg(test)]
mod tests {
    use super::*;
    use z3::ast::BV;

    #[test]
    fn a_query_that_outlasts_either_limit_proves_nothing() {
        // The claim is true, as the number is prime, but far beyond a SAT solver.
        let prime = BV::from_u64(u64::MAX - 58, 64).zero_ext(64);
        let [left, right] = ["left", "right"].map(|name| BV::new_const(name, 63).zero_ext(65));
        let claim = left.bvmul(&right).eq(&prime).not();
        for solver in [limited(50_000, TIME), limited(u32::MAX, Duration::from_millis(100))] {
            assert!(!proves(&solver, &[], &claim));
        }
    }
}
