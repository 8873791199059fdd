//! Whether conditions can hold together. Most can, and trying some values shows that much sooner than z3 does.

use super::bounds::low_bits;
use super::query::{Query, Solution};
use super::term::{BY_LANE, FROM_IDS, Terms};
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use waitless_ir::semantics::{Builder, Term};

/// How many questions about branches one unfolding may put to z3. Beyond that, a branch may go either way.
const MOST_QUESTIONS: usize = 200;
/// For how many of those a question counts on which z3 gives up.
const GIVING_UP: usize = 40;
/// How many assignments are tried before z3 is asked.
const TRIES: u64 = 200;

/// Whether one of a few fixed assignments makes all these terms 1 in the first lane.
fn has_example(terms: &Terms, all: &[Term]) -> bool {
    // Sizes and counts are mostly small, so values are spread evenly over their widths.
    let value = |attempt: u64, var: Term| {
        let (noise, bounds) = (FxBuildHasher.hash_one(FxBuildHasher.hash_one((attempt, var))), terms.bounds(var));
        let width = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 16, 24, 31, 64][(noise >> 20) as usize % 16];
        (noise.rotate_left(32) & low_bits(width)).clamp(bounds.least, bounds.most)
    };
    (0..TRIES).any(|attempt| all.iter().all(|&term| terms.evaluate(term, 0, 0, &|var, _| value(attempt, var)) == 1))
}

/// Whether some conditions can hold together.
#[derive(Clone)]
pub enum Joint {
    Possible,
    /// Those at these places contradict each other or the facts.
    Impossible(Vec<usize>),
    Undecided,
}

/// Asks about the conditions of whole paths. Those fall into groups that share no variable, and most groups recur.
#[derive(Default)]
pub struct Conditions(FxHashMap<(Vec<Term>, Vec<Term>), Joint>);

impl Conditions {
    /// The places in `all` of each group, the group of the last first.
    fn groups(terms: &Terms, all: &[Term]) -> Vec<Vec<usize>> {
        // The numbers of the wave and the lane are no variables, and tie their terms all the same.
        let has_ids = |term: Term| terms.is(term, BY_LANE | FROM_IDS);
        let are_tied = |this: Term, that: Term| terms.share_variable(this, that) || has_ids(this) && has_ids(that);
        let (mut rest, mut groups) = ((0..all.len()).collect_vec(), Vec::new());
        while let Some(last) = rest.pop() {
            let (mut group, mut next) = (vec![last], 0);
            while let Some(&known) = group.get(next) {
                group.extend(rest.extract_if(.., |&mut at| are_tied(all[at], all[known])));
                next += 1;
            }
            group.sort_unstable();
            groups.push(group);
        }
        groups
    }

    fn ask(terms: &Terms, facts: &[Term], conditions: &[Term]) -> Joint {
        if has_example(terms, &[conditions, facts].concat()) {
            return Joint::Possible;
        }
        let mut query = Query::new(terms);
        let side = query.wave(u32::MAX);
        query.assert_all(facts, side);
        conditions.iter().for_each(|&condition| query.assert_optional(condition, side));
        match query.check() {
            // Each branch of a core has to be remembered, which multiplies the states.
            Solution::Impossible(core) if core.len() > 2 => Joint::Impossible(query.latest_core()),
            Solution::Impossible(core) => Joint::Impossible(core),
            Solution::Possible(_) => Joint::Possible,
            Solution::Undecided => Joint::Undecided,
        }
    }

    /// Of several contradictions, one that the later conditions take part in is named.
    pub fn together(&mut self, terms: &mut Terms, facts: &[Term], conditions: &[Term]) -> Joint {
        let places: FxHashMap<Term, usize> = conditions.iter().copied().zip(0..).collect();
        if let Some(pair) =
            (0..conditions.len()).rev().find_map(|at| Some([*places.get(&terms.not(conditions[at]))?, at]))
        {
            return Joint::Impossible(pair.into());
        } else if let Some(&at) = places.get(&Terms::ZERO) {
            return Joint::Impossible(vec![at]);
        }
        let (all, mut answer) = ([facts, conditions].concat(), Joint::Possible);
        for group in Conditions::groups(terms, &all) {
            let (stated, own) = group.split_at(group.partition_point(|&at| at < facts.len()));
            let key = [stated, own].map(|places| places.iter().map(|&at| all[at]).collect_vec()).into();
            match self.0.entry(key).or_insert_with_key(|(facts, conditions)| Conditions::ask(terms, facts, conditions))
            {
                Joint::Possible => {}
                Joint::Impossible(core) => {
                    return Joint::Impossible(core.iter().map(|&at| own[at] - facts.len()).collect());
                }
                Joint::Undecided => answer = Joint::Undecided,
            }
        }
        answer
    }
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
