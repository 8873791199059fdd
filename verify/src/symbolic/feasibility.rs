//! Whether conditions can hold together. Most can, and trying some values shows that much sooner than z3 does.

use super::bounds::low_bits;
use super::query::{Query, Solution};
use super::term::Terms;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use waitless_ir::semantics::Term;

/// How many questions about branches one unfolding may put to z3. Beyond that, a branch may go either way.
const MOST_QUESTIONS: usize = 200;
/// For how many of those a question counts on which z3 gives up.
const GIVING_UP: usize = 40;
/// How many assignments are tried before z3 is asked.
const TRIES: u64 = 200;

/// Whether one of a few fixed assignments makes all these terms 1 in the first lane.
pub fn has_example(terms: &Terms, all: &[Term]) -> bool {
    // Sizes and counts are mostly small, so values are spread evenly over their widths.
    let value = |attempt: u64, var: Term| {
        let (noise, bounds) = (FxBuildHasher.hash_one(FxBuildHasher.hash_one((attempt, var))), terms.bounds(var));
        let width = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 16, 24, 31, 64][(noise >> 20) as usize % 16];
        (noise.rotate_left(32) & low_bits(width)).clamp(bounds.least, bounds.most)
    };
    (0..TRIES).any(|attempt| all.iter().all(|&term| terms.evaluate(term, 0, 0, &|var, _| value(attempt, var)) == 1))
}

/// Asks whether conditions can hold together, and remembers the answers.
#[derive(Default)]
pub struct Feasibility {
    answers: FxHashMap<Vec<Term>, bool>,
    spent: usize,
}

impl Feasibility {
    /// False only if z3 proves that they cannot.
    pub fn may_hold_together(&mut self, terms: &Terms, mut all: Vec<Term>) -> bool {
        all.sort_unstable();
        *self.answers.entry(all).or_insert_with_key(|all| {
            if self.spent >= MOST_QUESTIONS || has_example(terms, all) {
                return true;
            }
            let mut query = Query::brief(terms);
            let side = query.wave(u32::MAX);
            query.assert_all(all, side);
            let outcome = query.check();
            self.spent += if matches!(outcome, Solution::Undecided) { GIVING_UP } else { 1 };
            !matches!(outcome, Solution::Impossible(_))
        })
    }

    /// The condition, and the facts that are tied to it by their variables.
    fn related(terms: &Terms, premises: &[Term], facts: &[Term], condition: Term) -> Vec<Term> {
        let (mut related, mut rest, mut next) = (vec![condition], [premises, facts].concat(), 0);
        while let Some(&known) = related.get(next) {
            related.extend(rest.extract_if(.., |&mut fact| terms.share_variable(fact, known)));
            next += 1;
        }
        related
    }

    /// Whether a condition can hold beside the facts.
    pub fn may_hold(&mut self, terms: &Terms, premises: &[Term], facts: &[Term], condition: Term) -> bool {
        self.may_hold_together(terms, Feasibility::related(terms, premises, facts, condition))
    }

    /// The same, without asking z3 about a condition of which the facts say nothing.
    pub fn may_follow(&mut self, terms: &Terms, premises: &[Term], facts: &[Term], condition: Term) -> bool {
        let related = Feasibility::related(terms, premises, facts, condition);
        related.len() == 1 || facts.contains(&condition) || self.may_hold_together(terms, related)
    }
}
