//! The one way in which waitless asks z3 for a proof.
//!
//! The bindings swallow z3's errors, and a dropped assertion can only turn `Unsat` into `Sat`. So only `Unsat` counts
//! as a proof, and only once the premises are known to be satisfiable.

use z3::ast::Bool;
use z3::{Model, Params, SatResult, Solver};

/// How much work z3 may spend on a query. Unlike a time limit, this gives the same answer on every machine.
const EFFORT: u32 = 200_000_000;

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

/// A solver with the limit on effort.
pub fn solver() -> Solver {
    let (solver, mut params) = (Solver::new(), Params::new());
    params.set_u32("rlimit", EFFORT);
    solver.set_params(&params);
    solver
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
