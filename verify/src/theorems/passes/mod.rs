//! Small executable models of the algorithms in LLVM's passes. They are models: none of LLVM's code runs here.
//!
//! Each is proved for all programs by induction. When a step fails, z3 searches small programs for one that the model
//! gets wrong, and the model's output goes to the checker, the validator or the search for needless waits. A [`Fault`]
//! puts one of LLVM's own mistakes back in, to show that the proof would have caught it.

pub(super) mod backward;
mod brackets;
mod dependence;
mod legalizer;
mod model;
mod program;
mod scores;
mod swap;

pub use dependence::may_swap;
pub use legalizer::atomics;
pub use model::{Example, Fault};

use super::proof::{Answer, Counterexample, Job, Proof};
use super::terms::all;
use crate::edit::needless::needless;
use crate::validate::validate;
use crate::{Options, check};
use model::{Judge, Model};
use program::{Choices, Shape, Unknowns};
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use std::sync::Arc;
use waitless_ir::{Function, Reader, Result, Rules, Spec};

/// How many of z3's programs of one size are tried for one that a command objects to.
const TRIES: usize = 8;

/// An algorithm that has a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Algorithm {
    /// si-insert-waitcnts: which waits registers and LDS need.
    ScoreBrackets,
    /// si-insert-waitcnts: what becomes of the hard and soft waits that are there.
    WaitMerging,
    /// post-RA-hazard-rec: how far back a producer lies.
    WaitStateSearch,
    /// si-memory-legalizer: what an access or a fence becomes.
    FenceLowering,
    /// si-load-store-opt: whether an instruction may move past another.
    DependenceTest,
}

impl Algorithm {
    /// None if the target has no use for it.
    fn model<'r>(self, rules: &'r Rules) -> Result<Option<Box<dyn Model + 'r>>> {
        Ok(match self {
            Algorithm::ScoreBrackets => Some(Box::new(brackets::WaitPass::new(rules, false)?)),
            Algorithm::WaitMerging => Some(Box::new(brackets::WaitPass::new(rules, true)?)),
            Algorithm::WaitStateSearch => backward::Search::new(rules).map(|it| Box::new(it) as Box<dyn Model>),
            Algorithm::FenceLowering => Some(Box::new(legalizer::Legalizer::new(rules)?)),
            Algorithm::DependenceTest => Some(Box::new(dependence::Mover(rules))),
        })
    }

    /// Runs the model on a random program. None if the target has no use for it.
    pub fn sample(self, rules: &Rules, faults: &[Fault], random: &mut ChaCha8Rng) -> Result<Option<Example>> {
        let size = (Shape::ALL[random.random_range(0..Shape::ALL.len())], random.random_range(1..=5));
        self.model(rules)?.map(|model| model.example(size, &mut Choices::Random(random), faults)).transpose()
    }
}

pub(super) fn jobs<'s>(spec: &'s Spec, rules: &Arc<Rules>, faults: &[Fault]) -> Result<Vec<Job<'s>>> {
    let mut jobs = Vec::new();
    for &algorithm in <Algorithm as strum::VariantArray>::VARIANTS {
        if algorithm.model(rules)?.is_none() {
            continue;
        }
        let (rules, faults) = (rules.clone(), faults.to_vec());
        jobs.push(Job::new(format!("pass/{}/{algorithm}", rules.target), move |proof| {
            let Some(model) = algorithm.model(&rules)? else { return Ok(()) };
            for judge in model.prove(&faults, proof)? {
                if proof.theorem.counterexample.as_ref().is_none_or(|it| it.rejected_by.is_none()) {
                    counterexample(&*model, &faults, judge, spec, &rules, proof)?;
                }
            }
            Ok(())
        }));
    }
    Ok(jobs)
}

/// Turns a failed step into a program.
fn counterexample(
    model: &dyn Model,
    faults: &[Fault],
    judge: Judge,
    spec: &Spec,
    rules: &Rules,
    proof: &mut Proof,
) -> Result<()> {
    for &size in model.sizes() {
        let mut unknowns = Unknowns::default();
        let mut wrong = model.goes_wrong(size, &mut Choices::Open(&mut unknowns), faults, judge)?;
        wrong = wrong & all(unknowns.bounds);
        for _ in 0..TRIES {
            let Answer::Sat(found) = proof.ask("a small program goes wrong", wrong) else { break };
            let values: Vec<i64> = unknowns.numbers.iter().map(|&it| found.number(it)).collect();
            let run = |faults| model.example(size, &mut Choices::Given(values.clone().into_iter()), faults);
            let (example, control) = (run(faults)?, run(&[])?);
            // An objection that the model without faults also meets has some other cause.
            let is_innocent = faults.is_empty() || judge.objection(&control, spec, rules)?.is_none();
            let reason = judge.objection(&example, spec, rules)?.filter(|_| is_innocent);
            let rejected_by = reason.is_some().then(|| judge.command().to_owned());
            let (Example { before, after }, mcpu, is_done) = (example, rules.target.to_string(), reason.is_some());
            let reason = reason.unwrap_or("the model and the command disagree".into());
            proof.theorem.counterexample = Some(Counterexample { mcpu, before, after, rejected_by, reason });
            if is_done {
                return Ok(());
            }
            wrong = wrong & !all(unknowns.numbers.iter().zip(values).map(|(unknown, value)| unknown.is(value)));
        }
    }
    Ok(())
}

fn read(text: &str, spec: &Spec, rules: &Rules) -> Result<Function> {
    Ok(Reader::new(spec, rules.target.hint()).text("counterexample.mir", text.into())?.functions.swap_remove(0))
}

impl Judge {
    fn command(self) -> &'static str {
        match self {
            Judge::Check => "check",
            Judge::Validate => "validate",
            Judge::Needless => "check --needless",
        }
    }

    fn objection(self, example: &Example, spec: &Spec, rules: &Rules) -> Result<Option<String>> {
        let (after, options) = (read(&example.after, spec, rules)?, Options::default());
        let cite = |line: u32, message: &str, rule: &str| format!("line {line}: {message} ({rule})");
        Ok(match self {
            Judge::Check => {
                check(&after, rules, &options).findings.first().map(|it| cite(it.line, &it.message, &it.rule))
            }
            Judge::Validate => {
                let validation = validate(&read(&example.before, spec, rules)?, &after, rules, &Default::default());
                validation.findings.first().map(|it| cite(it.line, &it.message, &it.rule))
            }
            Judge::Needless => needless(&after, rules, &options)
                .first()
                .map(|it| format!("line {}: {}", after.insts[it.index].line, it.reason)),
        })
    }
}
