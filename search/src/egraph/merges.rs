//! The choice among merges that compete for the same accesses.
//!
//! A class stands for every way to deal with a set of accesses. `merge-accesses` unfolds it by a candidate that holds
//! the first of them, and `issue` by leaving that one as it is. These weights do add up, so egg's extractor is exact.

use crate::rewrite::Rewrite;
use egg::{Applier, CostFunction, EGraph, Extractor, Id, Language, Pattern, PatternAst, Runner, Subst, Symbol, Var};
use std::time::Duration;

/// How many terms the graph of one group may hold. A larger one is left unmerged.
const MOST_TERMS: usize = 200_000;
/// Breaks ties in favour of wide steps at low offsets, where accesses are likeliest to be aligned.
const LATE_START: f64 = 1e-7;

egg::define_language! {
    enum Plan {
        // The accesses that are left, one bit each.
        "left" = Left(Id),
        // The accesses that were left, the number of a step, and a plan for the rest.
        "then" = Then([Id; 3]),
        "done" = Done,
        Number(u64),
    }
}

/// A way to deal with some accesses.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    /// The accesses, one bit each.
    pub mask: u64,
    pub weight: f64,
}

/// The steps of one rewrite, each after its number.
struct Steps {
    steps: Vec<(usize, Step)>,
    accesses: Var,
}

fn number(egraph: &EGraph<Plan, ()>, class: Id) -> u64 {
    if let [Plan::Number(number)] = egraph[class].nodes[..] { number } else { 0 }
}

impl Applier<Plan, ()> for Steps {
    fn apply_one(
        &self,
        egraph: &mut EGraph<Plan, ()>,
        class: Id,
        subst: &Subst,
        _: Option<&PatternAst<Plan>>,
        _: Symbol,
    ) -> Vec<Id> {
        let (from, mut changed) = (subst[self.accesses], Vec::new());
        let left = number(egraph, from);
        let is_next = |mask: u64| mask & !left == 0 && mask.trailing_zeros() == left.trailing_zeros();
        for &(step, Step { mask, .. }) in self.steps.iter().filter(|(_, step)| is_next(step.mask)) {
            let [step, rest] = [step as u64, left & !mask].map(|number| egraph.add(Plan::Number(number)));
            let rest = egraph.add(if left == mask { Plan::Done } else { Plan::Left(rest) });
            let term = egraph.add(Plan::Then([from, step, rest]));
            changed.extend(egraph.union(class, term).then_some(class));
        }
        changed
    }
}

struct Weights<'w> {
    egraph: &'w EGraph<Plan, ()>,
    steps: &'w [Step],
}

impl CostFunction<Plan> for Weights<'_> {
    type Cost = f64;

    fn cost<C: FnMut(Id) -> f64>(&mut self, plan: &Plan, mut of: C) -> f64 {
        match *plan {
            Plan::Left(_) => f64::INFINITY,
            Plan::Then([_, step, rest]) => self.steps[number(self.egraph, step) as usize].weight + of(rest),
            Plan::Done | Plan::Number(_) => 0.0,
        }
    }
}

/// The candidates to take among `count` accesses. A lone access weighs 1.
pub(crate) fn cheapest(count: usize, mut steps: Vec<Step>) -> Vec<usize> {
    let (merges, pattern) = (steps.len(), "(left ?accesses)".parse::<Pattern<Plan>>().expect("a valid pattern"));
    if merges == 0 {
        return Vec::new();
    }
    steps.extend((0..count).map(|at| Step { mask: 1 << at, weight: 1.0 }));
    steps.iter_mut().for_each(|step| step.weight -= LATE_START * f64::from(step.mask.trailing_zeros()));
    let rewrite = |(name, range): (Rewrite, std::ops::Range<usize>)| {
        let steps = Steps { steps: range.map(|at| (at, steps[at])).collect(), accesses: pattern.vars()[0] };
        egg::Rewrite::new(name.to_string(), pattern.clone(), steps).ok()
    };
    let kinds = [(Rewrite::MergeAccesses, 0..merges), (Rewrite::Issue, merges..steps.len())];
    let rewrites: Vec<_> = kinds.into_iter().filter_map(rewrite).collect();
    let limited =
        Runner::default().with_iter_limit(count + 1).with_node_limit(MOST_TERMS).with_time_limit(Duration::MAX);
    let mut runner = limited.with_scheduler(egg::SimpleScheduler);
    let all = runner.egraph.add(Plan::Number(u64::MAX >> (64 - count)));
    let root = runner.egraph.add(Plan::Left(all));
    let egraph = runner.run(&rewrites).egraph;
    let (_, best) = Extractor::new(&egraph, Weights { egraph: &egraph, steps: &steps }).find_best(root);
    let taken = best.iter().filter(|plan| matches!(plan, Plan::Then(_))).map(|plan| &best[plan.children()[1]]);
    let place = |step: &Plan| if let Plan::Number(at) = *step { Some(at as usize) } else { None };
    taken.filter_map(place).filter(|&at| at < merges).collect()
}

#[cfg(test)]
mod tests {
    use super::Step;

    fn cheapest(count: usize, steps: Vec<(u64, f64)>) -> Vec<usize> {
        super::cheapest(count, steps.into_iter().map(|(mask, weight)| Step { mask, weight }).collect())
    }

    #[test]
    fn two_pairs_beat_the_cheaper_one_in_their_middle() {
        let mut chosen = cheapest(4, vec![(0b0110, 1.0), (0b0011, 1.1), (0b1100, 1.1)]);
        chosen.sort_unstable();
        assert_eq!(chosen, [1, 2]);
    }

    #[test]
    fn a_merge_that_weighs_more_than_its_parts_is_left_out() {
        assert!(cheapest(2, vec![(0b11, 2.5)]).is_empty());
    }
}
