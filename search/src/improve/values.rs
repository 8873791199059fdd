//! One round in the e-graph: saturate, extract some candidates, give them registers, and let the scheduler judge them.
//!
//! Extraction weighs work, and knows nothing of latency or registers. What finds no registers is ruled out, and a copy
//! that does not vanish gets its price; then it extracts again. What pays is decided on whole candidates, once they are
//! scheduled, so a fold that only makes a merge possible, and a merge that only saves a wait, are judged together.

use crate::analysis::pending::Needs;
use crate::analysis::variables::Variables;
use crate::assign::{Pick, assign};
use crate::cost::Cost;
use crate::egraph::lift::Lifter;
use crate::egraph::saturate::{chain, saturate};
use crate::egraph::{dump, language::EGraph};
use crate::form::{Form, rank};
use crate::improve::improver::Improver;
use crate::outcome::{Change, Use};
use crate::rewrite::Rewrite;
use crate::select::choices::{Choices, Extractor};
use crate::select::extract::{Greedy, LocalSearch, Selection};
use crate::select::{Equality, Problem};
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::Remark;

/// How often extraction learns from the assignment of registers.
const MOST_ATTEMPTS: usize = 8;
/// How many proofs are spent on finding the changes that can be proved.
const MOST_PROOFS: usize = 16;
/// Less of a change in a block's cycles than this is noise.
const NOISE: f64 = 1e-3;

struct Candidate {
    form: Form,
    /// The goals that its code has, with their plans.
    picks: Vec<Pick>,
    /// The problem that they answer, and the number of each goal's choice there.
    choices: Choices,
    answer: Vec<usize>,
}

struct Round<'a> {
    problem: Problem,
    variables: &'a Variables<'a>,
    first_free: u32,
    /// What has been learnt of plans: none for one that is ruled out.
    surcharges: FxHashMap<Pick, Option<f64>>,
    apart: FxHashSet<Pick>,
}

impl Round<'_> {
    fn rewrites<'p>(&'p self, picks: &'p [Pick]) -> impl Iterator<Item = (usize, Rewrite)> + 'p {
        picks.iter().filter_map(|&(goal, plan)| Some((goal, self.problem.plans[goal][plan].rewrite?)))
    }

    /// The best code that changes only what `may_change`; none if that is the input.
    fn extract(&mut self, may_change: &dyn Fn(usize, Rewrite) -> bool) -> Option<Candidate> {
        let (needs, mut best) = (self.variables.needs, None);
        let settings = needs.context.settings;
        let extractor: &dyn Extractor =
            settings.extractor.as_deref().unwrap_or(if settings.saturates { &LocalSearch } else { &Greedy });
        for _ in 0..MOST_ATTEMPTS {
            let surcharge = |goal: usize, plan: usize| {
                let is_allowed = self.problem.plans[goal][plan].rewrite.is_none_or(|it| may_change(goal, it));
                self.surcharges.get(&(goal, plan)).copied().unwrap_or(Some(0.0)).filter(|_| is_allowed)
            };
            let (choices, numbers) = self.problem.choices(needs.function.insts.len(), surcharge);
            let answer = extractor.extract(&choices);
            let needed = choices.needed(&answer).filter(|_| answer.len() == choices.goals.len())?;
            let picks =
                needed.into_iter().positions(|it| it).map(|goal| (goal, numbers[goal][answer[goal]])).collect_vec();
            self.rewrites(&picks).next()?;
            let assigned = assign(&self.problem, &picks, &self.apart, self.variables, self.first_free);
            let mut has_learnt = !assigned.blamed.is_empty();
            for pick @ (goal, plan) in assigned.blamed.into_iter().unique() {
                let has_copy = self.problem.plans[goal][plan].drafts.iter().any(|(.., it)| it.is_copy());
                if !has_copy || !self.apart.insert(pick) {
                    self.surcharges.insert(pick, None);
                }
            }
            for ((pick, block), count) in assigned.copies.into_iter().dedup_with_count().map(|(count, it)| (it, count))
            {
                has_learnt |= !self.surcharges.contains_key(&pick);
                self.surcharges.entry(pick).or_insert(Some(count as f64 * self.problem.copy_costs[block]));
            }
            best = assigned.function.map(|function| (function, picks, choices, answer)).or(best);
            if !has_learnt || settings.is_late() {
                break;
            }
        }
        let (function, picks, choices, answer) = best?;
        let mut form = needs.context.finished(function)?;
        form.uses = self
            .rewrites(&picks)
            .map(|(goal, rewrite)| Use { rewrite, line: needs.function.insts[goal].line })
            .collect();
        Some(Candidate { form, picks, choices, answer })
    }

    /// Each change of a candidate, with the rules behind it. A merge is one change.
    fn changes(&self, candidate: &Candidate, egraph: &mut EGraph) -> Vec<Change> {
        let (plans, insts) = (&self.problem.plans, &self.variables.needs.function.insts);
        let picked: FxHashMap<usize, usize> = candidate.picks.iter().copied().collect();
        let whole =
            |goal: usize| plans[goal][picked[&goal]].needs.iter().copied().find(|&it| self.problem.is_whole[it]);
        let mut groups = indexmap::IndexMap::<usize, Vec<_>>::new();
        self.rewrites(&candidate.picks).for_each(|it| groups.entry(whole(it.0).unwrap_or(it.0)).or_default().push(it));
        let mut selection = Selection::new(&candidate.choices, candidate.answer.clone());
        let change = |group: Vec<(usize, Rewrite)>| {
            let (mut goals, mut names, mut at): (IndexSet<usize>, _, _) =
                (group.iter().map(|it| it.0).collect(), IndexSet::new(), 0);
            while let Some(plan) = goals.get_index(at).map(|goal| &plans[*goal][picked[goal]]) {
                for equality in &plan.equalities {
                    let ends = match equality {
                        Equality::Terms(from, to) => [*from, *to],
                        Equality::Node(from, node) => [*from, egraph.add_uncanonical(node.clone())],
                    };
                    chain(egraph, ends, &mut names);
                }
                goals.extend(plan.needs.iter().filter(|&&it| it >= insts.len()));
                at += 1;
            }
            let lines = group.iter().map(|&(goal, _)| insts[goal].line).collect();
            Change { rewrite: group[0].1, lines, gain: selection.worth(group[0].0), rules: names.into_iter().collect() }
        };
        groups.into_values().map(change).collect()
    }
}

impl Improver<'_> {
    /// The candidate that is fastest once it is scheduled, with its cost then, unless the input is faster.
    fn best(&self, round: &mut Round, known: &mut Option<Cost>) -> Option<(Candidate, Option<Cost>)> {
        let all = round.extract(&|_, _| true)?;
        if self.context.settings.cost_function.is_some() {
            return Some((all, None));
        }
        let base = known.get_or_insert_with(|| self.scheduled(&self.form()));
        let cost = self.scheduled(&all.form);
        let blocks = self.current.blocks.iter().zip(cost.blocks.iter().zip(&base.blocks));
        let is_slower = blocks
            .flat_map(|(block, (new, old))| block.insts.clone().map(|_| new.cycles > old.cycles + NOISE))
            .collect_vec();
        let changes = round.rewrites(&all.picks).collect_vec();
        // Where a block has become slower, it is tried without each kind of change, and without any.
        let kinds = changes
            .iter()
            .filter(|&&(goal, _)| is_slower[goal])
            .map(|&(_, it)| it == Rewrite::MergeAccesses)
            .unique()
            .collect_vec();
        let mut found = vec![(all, cost)];
        for kept in [None, Some(true), Some(false)].into_iter().take((1 << kinds.len()) - 1) {
            let may_change = |goal: usize, rewrite| !is_slower[goal] || kept == Some(rewrite == Rewrite::MergeAccesses);
            let candidate = if self.context.settings.is_late() { None } else { round.extract(&may_change) };
            found.extend(candidate.map(|it| (self.scheduled(&it.form), it)).map(|(cost, it)| (it, cost)));
        }
        let (best, cost) = found.into_iter().min_by_key(|(_, cost)| rank(cost.cycles))?;
        (rank(cost.cycles) <= rank(base.cycles)).then_some((best, Some(cost)))
    }

    /// The most of a candidate's changes that can be proved, as far as halving finds them.
    fn provable(&mut self, round: &mut Round, candidate: Candidate) -> Option<Candidate> {
        let Err(reason) = (self.guard)(&candidate.form.function) else { return Some(candidate) };
        self.outcome.unproved.push(Remark { line: candidate.form.uses[0].line, reason });
        let goals = round.rewrites(&candidate.picks).map(|(goal, _)| goal).collect_vec();
        let (mut taken, mut best, mut work) = (FxHashSet::<usize>::default(), None, std::collections::VecDeque::new());
        work.extend(goals.chunks(goals.len().div_ceil(2)).filter(|_| goals.len() > 1));
        for _ in 0..MOST_PROOFS {
            let Some(more) = work.pop_front().filter(|_| !self.context.settings.is_late()) else { break };
            let Some(tried) = round.extract(&|goal, _| taken.contains(&goal) || more.binary_search(&goal).is_ok())
            else {
                continue;
            };
            if (self.guard)(&tried.form.function).is_ok() {
                taken.extend(more);
                best = Some(tried);
            } else if more.len() > 1 {
                work.extend(more.chunks(more.len().div_ceil(2)));
            }
        }
        best
    }

    /// Runs a round, and says whether it has changed the function. `scheduled` keeps its cost after a quick search.
    pub fn rewrite_values(&mut self, first_free: u32, scheduled: &mut Option<Cost>) -> bool {
        let (context, old, cost) = (self.context, self.current.clone(), self.cost.clone());
        let needs = Needs::new(&old, None, context);
        let Some(variables) = Variables::new(&needs) else { return false };
        let mut lifter = Lifter::lift(&variables);
        lifter.egraph = saturate(std::mem::take(&mut lifter.egraph), context);
        if context.settings.keeps_egraphs {
            let spans = lifter
                .accesses
                .iter()
                .flatten()
                .flat_map(|it| it.span.as_ref().map(|(span, _)| *span).into_iter().chain([it.address]));
            let kept = lifter
                .insts
                .iter()
                .filter(|it| it.freedom == crate::egraph::lift::Freedom::Operands)
                .flat_map(|it| it.operands.concat());
            self.outcome.egraphs.push(dump::serialized(&lifter.egraph, spans.chain(kept)));
        }
        let (surcharges, apart) = Default::default();
        let mut round =
            Round { problem: Problem::new(&lifter, &cost), variables: &variables, first_free, surcharges, apart };
        let Some((best, cost)) = self.best(&mut round, scheduled) else { return false };
        let picks = best.picks.len();
        let Some(best) = self.provable(&mut round, best) else { return false };
        *scheduled = cost.filter(|_| best.picks.len() == picks);
        if context.settings.explains {
            self.outcome.changes.extend(round.changes(&best, &mut lifter.egraph));
        }
        let Form { function, cost, uses } = best.form;
        (self.current, self.cost) = (function, cost);
        self.outcome.rewrites.extend(uses);
        true
    }
}
