//! A theorem, and the queries that establish it.
//!
//! Only `unsat` proves a claim, and only beside a model of its assumptions. Every model is checked against its
//! formula, as the z3 crate drops an assertion that it cannot take without saying so.

use super::terms::{Arena, Num, Truth};
use crate::{Report, Verdict};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;
use waitless_ir::Result;
use z3::ast::Bool;
use z3::{SatResult, Solver};

thread_local! {
    /// Empty between queries. Setting up a solver takes longer than most of them do.
    static SOLVER: Solver = crate::smt::solver();
    /// The answers to the steps of inductions, which are the same for many targets.
    static STEPS: RefCell<FxHashMap<(Bool, bool), Asked<Model>>> = RefCell::default();
}

/// One statement, and what became of it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Theorem {
    /// Its name: a group, a target and a subject, with slashes between them.
    pub name: String,
    /// `safe` if it is proved, `violation` if it is refuted.
    pub verdict: Verdict,
    /// What it says.
    pub claim: String,
    /// The programs and states that it covers.
    pub bounds: String,
    /// What it takes for granted, beyond the spec.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
    /// What failed, and what else was learnt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// How many queries it rests on.
    pub queries: usize,
    /// An earlier theorem that rests on the very same queries, and is therefore the same statement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_as: Option<String>,
    /// A hash of each of its queries.
    #[serde(skip)]
    pub fingerprints: BTreeSet<u64>,
    /// A program that shows it to be false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counterexample: Option<Counterexample>,
    /// Its queries in SMT-LIB, if they were asked for. Each states the answer that z3 gave.
    #[serde(skip)]
    pub scripts: Vec<Arc<str>>,
}

/// A program that z3 found, and what waitless says about it.
#[derive(Clone, Debug, Serialize)]
pub struct Counterexample {
    /// The processor that it is for.
    pub mcpu: String,
    /// The input of the pass, in MIR.
    pub before: String,
    /// What the model makes of it.
    pub after: String,
    /// The command that objects to it: `check`, `validate` or `check --needless`. None if no command does.
    pub rejected_by: Option<String>,
    /// That command's objection.
    pub reason: String,
}

/// Values for the unknowns of a formula.
#[derive(Clone)]
pub(crate) struct Model(pub Rc<z3::Model>);

impl Model {
    pub fn number(&self, of: Num) -> i64 {
        self.0.eval(&of.term(), true).and_then(|value| value.as_i64()).unwrap_or_default()
    }
}

/// What z3 says about a formula.
#[derive(Clone)]
pub(crate) enum Answer<M> {
    Sat(M),
    Unsat,
    Unknown,
}

impl<M> Answer<M> {
    pub fn map<N>(self, change: impl FnOnce(M) -> N) -> Answer<N> {
        match self {
            Answer::Sat(model) => Answer::Sat(change(model)),
            Answer::Unsat => Answer::Unsat,
            Answer::Unknown => Answer::Unknown,
        }
    }
}

/// A query that has been put.
#[derive(Clone)]
pub(crate) struct Asked<M> {
    pub answer: Answer<M>,
    pub fingerprint: u64,
    /// Its text, if that is to be kept.
    pub script: Option<Arc<str>>,
}

/// Asks z3 whether a formula can hold.
pub(crate) fn ask(formula: Truth, keep_script: bool) -> Asked<Model> {
    SOLVER.with(|solver| {
        solver.push();
        let asked = ask_of(solver, &formula.term(), keep_script);
        solver.pop(1);
        asked
    })
}

/// The same with a solver of the caller's, which keeps the formula.
pub(crate) fn ask_of(solver: &Solver, formula: &Bool, keep_script: bool) -> Asked<Model> {
    solver.assert(formula);
    let satisfies = |model: &z3::Model| model.eval(formula, true).and_then(|value| value.as_bool()) == Some(true);
    let text = keep_script.then(|| solver.to_smt2());
    let model = || solver.get_model().filter(satisfies).map(|it| Model(Rc::new(it)));
    let (answer, status) = match solver.check() {
        SatResult::Unsat => (Answer::Unsat, "unsat"),
        SatResult::Sat => model().map_or((Answer::Unknown, "unknown"), |model| (Answer::Sat(model), "sat")),
        SatResult::Unknown => (Answer::Unknown, "unknown"),
    };
    let script = text.map(|text| {
        let body = text.lines().filter(|line| !line.starts_with(';') && !line.starts_with("(set-info"));
        format!("(set-logic ALL)\n(set-info :status {status})\n{}\n", itertools::join(body, "\n")).into()
    });
    Asked { answer, fingerprint: FxBuildHasher.hash_one(formula), script }
}

/// A theorem that is being proved. It holds if every step does, and there is at least one.
pub(crate) struct Proof {
    pub theorem: Theorem,
    pub keeps_scripts: bool,
}

impl Proof {
    pub fn new(name: String, keeps_scripts: bool) -> Proof {
        let theorem = Theorem { name, verdict: Verdict::Safe, ..Theorem::default() };
        Proof { theorem, keeps_scripts }
    }

    pub fn states(&mut self, claim: impl Into<String>, bounds: impl Into<String>) {
        (self.theorem.claim, self.theorem.bounds) = (claim.into(), bounds.into());
    }

    pub fn assumes(&mut self, assumption: impl Into<String>) {
        self.theorem.assumptions.push(assumption.into());
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.theorem.notes.push(note.into());
    }

    pub fn refute(&mut self, cause: impl Into<String>) {
        self.theorem.verdict = Verdict::Violation;
        self.note(cause);
    }

    pub fn leave_open(&mut self, cause: impl Into<String>) {
        if self.theorem.verdict == Verdict::Safe {
            self.theorem.verdict = Verdict::Unknown;
        }
        self.note(cause);
    }

    /// Counts a query as one of this proof's.
    pub fn record<M>(&mut self, step: &str, Asked { answer, fingerprint, script }: Asked<M>) -> Answer<M> {
        self.theorem.queries += 1;
        self.theorem.fingerprints.insert(fingerprint);
        let label = || format!("{}: {step}", self.theorem.name).replace(char::is_control, " ");
        let script = script.map(|script| format!("; {}\n{script}", label()).into());
        self.theorem.scripts.extend(script);
        if matches!(answer, Answer::Unknown) {
            self.leave_open(format!("{step}: z3 gave no answer"));
        }
        answer
    }

    /// Makes the certifier's proof of one function a step of this one.
    pub fn adopt(&mut self, step: &str, report: &Report) {
        if !report.certified.invariants {
            return self.refute(format!("`check` does not prove {step}"));
        }
        let text = crate::certify::script("", &report.certified.obligations, |_| String::new());
        let text = text.replacen("(set-logic ALL)", "(set-logic ALL)\n(set-info :status unsat)", 1);
        let (fingerprint, script) = (FxBuildHasher.hash_one(&text), self.keeps_scripts.then(|| text.into()));
        self.record(step, Asked { answer: Answer::<()>::Unsat, fingerprint, script });
    }

    fn ask_once(&self, formula: Truth) -> Asked<Model> {
        let key = (formula.term(), self.keeps_scripts);
        STEPS.with_borrow_mut(|known| known.entry(key).or_insert_with(|| ask(formula, self.keeps_scripts)).clone())
    }

    pub fn ask(&mut self, step: &str, formula: Truth) -> Answer<Model> {
        self.record(step, self.ask_once(formula))
    }

    /// Records whether a step's assumptions can be met. If not, the step would prove nothing.
    pub fn not_vacuous<M>(&mut self, step: &str, asked: Asked<M>) {
        if let Answer::Unsat = self.record(&format!("{step}: the assumptions can be met"), asked) {
            self.leave_open(format!("{step}: the assumptions cannot be met, so it holds only vacuously"));
        }
    }

    /// Proves that `given` can hold, and that `claim` then does. Returns a counterexample if there is one.
    pub fn shows(&mut self, step: &str, given: Truth, claim: Truth) -> Option<Model> {
        self.not_vacuous(step, self.ask_once(given));
        let Answer::Sat(model) = self.ask(step, given & !claim) else { return None };
        self.refute(format!("z3 refutes that {step}"));
        Some(model)
    }

    pub fn finish(mut self) -> Theorem {
        if self.theorem.queries == 0 && self.theorem.verdict == Verdict::Safe {
            self.leave_open("nothing was proved");
        }
        self.theorem
    }
}

type Prove<'s> = dyn Fn(&mut Proof) -> Result<()> + Send + Sync + 's;

/// A theorem that has yet to be proved. Jobs may run in any order, on any thread.
pub struct Job<'s> {
    /// The theorem's name.
    pub name: String,
    pub(super) keeps_scripts: bool,
    prove: Box<Prove<'s>>,
}

impl<'s> Job<'s> {
    pub(crate) fn new(name: String, prove: impl Fn(&mut Proof) -> Result<()> + Send + Sync + 's) -> Self {
        Job { name, keeps_scripts: false, prove: Box::new(prove) }
    }

    /// Proves it, or says why not.
    pub fn run(&self) -> Theorem {
        let _terms = Arena::open();
        let mut proof = Proof::new(self.name.clone(), self.keeps_scripts);
        if let Err(error) = (self.prove)(&mut proof) {
            proof.leave_open(error.to_string());
        }
        proof.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(steps: impl FnOnce(&mut Proof, Num)) -> Verdict {
        let mut proof = Proof::new("test".into(), false);
        steps(&mut proof, Num::any("x"));
        proof.finish().verdict
    }

    #[test]
    fn only_a_true_claim_with_assumptions_that_can_be_met_is_proved() {
        assert_eq!(verdict(|proof, x| _ = proof.shows("true", x.gt(1), x.gt(0))), Verdict::Safe);
        assert_eq!(verdict(|proof, x| _ = proof.shows("false", x.gt(0), x.gt(1))), Verdict::Violation);
        assert_eq!(verdict(|proof, x| _ = proof.shows("vacuous", x.gt(0) & x.lt(0), x.gt(1))), Verdict::Unknown);
        assert_eq!(verdict(|_, _| {}), Verdict::Unknown);
    }
}
