//! Applies the rules until nothing changes or a limit is reached, and says afterwards which of them led where.

use crate::analysis::context::Context;
use crate::egraph::facts::Analysis;
use crate::egraph::language::{EGraph, Node};
use crate::egraph::matcher;
use egg::{BackoffScheduler, Id, Runner, TreeTerm};
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxHashSet;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use waitless_ir::rewrite::{Operation, Pattern, RewriteRule};
use waitless_ir::{Result, Rules, Spec, TargetHint};

/// The text of the built-in rules.
const REWRITES: &str = include_str!("../../model/rewrites.toml");

/// The longest merge grows by one access in each iteration.
const MOST_ITERATIONS: usize = 24;
/// How many nodes the e-graph may have, and how many matches one rule before it has to pause: so many for each node
/// that was lifted, and so many more.
const NODES: (usize, usize) = (30, 20_000);
const MATCHES: (usize, usize) = (8, 4_000);

/// Reads a file of rules.
///
/// # Errors
/// With the place, if a rule is malformed.
pub fn read_rewrites(name: &str, text: &str, spec: &Spec) -> Result<Vec<RewriteRule>> {
    RewriteRule::read(name, text, &*any_target(spec)?)
}

/// The built-in rules.
pub fn built_in_rewrites(rules: &Rules) -> &'static [RewriteRule] {
    static READ: OnceLock<Vec<RewriteRule>> = OnceLock::new();
    READ.get_or_init(|| RewriteRule::read("rewrites.toml", REWRITES, rules).unwrap_or_else(|error| panic!("{error}")))
}

/// The rules of a target that stands for all: what an opcode computes is the same on each processor that has it.
pub fn any_target(spec: &Spec) -> Result<Arc<Rules>> {
    spec.rules(&TargetHint::new(Some("gfx900"), None)?.target()?)
}

fn opcodes(patterns: &[Pattern]) -> impl Iterator<Item = &'static str> {
    let operations = patterns.iter().flat_map(Pattern::operations);
    operations.filter_map(|it| if let Operation::Machine { stem, .. } = it { Some(stem) } else { None })
}

fn run<'r>(
    egraph: EGraph,
    rules: impl Iterator<Item = &'r RewriteRule>,
    iterations: usize,
    context: &Context,
) -> EGraph {
    // egg pauses rules by their names, and complains of two with one name.
    let numbered = |(at, rule): (usize, &RewriteRule)| {
        matcher::rewrite(&RewriteRule::renamed(rule, format!("{} {at}", rule.name)))
    };
    let (rewrites, size) = (rules.enumerate().filter_map(numbered).collect_vec(), egraph.total_size());
    let time = context.settings.deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
    let scheduler = BackoffScheduler::default().with_initial_match_limit(MATCHES.0 * size + MATCHES.1);
    let runner = Runner::<Node, Analysis>::new(Analysis::default()).with_egraph(egraph).with_scheduler(scheduler);
    runner
        .with_iter_limit(iterations)
        .with_node_limit(NODES.0 * size + NODES.1)
        .with_time_limit(time)
        .run(&rewrites)
        .egraph
}

pub(crate) fn saturate(mut egraph: EGraph, context: &Context) -> EGraph {
    let (rules, settings) = (context.rules, context.settings);
    let is_useful = |rule: &&RewriteRule| {
        !settings.without_rules.contains(&rule.name) && opcodes(&rule.to).all(|stem| !rules.encodings(stem).is_empty())
    };
    let all = built_in_rewrites(rules).iter().chain(&settings.rules).filter(is_useful).collect_vec();
    for rule in &all {
        let conditions = rule.facts().chain(&rule.from).chain(&rule.to).flat_map(Pattern::operations);
        conditions.for_each(|operation| _ = egraph.analysis.learn(operation, rules));
    }
    if settings.saturates {
        return run(egraph, all.into_iter(), MOST_ITERATIONS, context);
    }
    // The baseline: instructions get their meanings, each other rule is applied once, and instructions are selected.
    let (meanings, others): (Vec<&RewriteRule>, Vec<_>) =
        all.into_iter().partition(|it| opcodes(&it.from).next().is_some());
    let (selections, others): (Vec<&RewriteRule>, Vec<_>) =
        others.into_iter().partition(|it| opcodes(&it.to).next().is_some());
    let stages = [(meanings, MOST_ITERATIONS), (others, 1), (selections, 1)];
    stages.into_iter().fold(egraph, |egraph, (rules, iterations)| run(egraph, rules.into_iter(), iterations, context))
}

/// The names of the rules by which two terms are equal, in the order in which they lead from the first to the second.
pub(crate) fn chain(egraph: &mut EGraph, [from, to]: [Id; 2], names: &mut IndexSet<String>) {
    if from == to || egraph.find(from) != egraph.find(to) {
        return;
    }
    let explanation = egraph.explain_id_equivalence(from, to);
    let (mut work, mut seen): (Vec<&Rc<TreeTerm<Node>>>, _) =
        (explanation.explanation_trees.iter().rev().collect(), FxHashSet::default());
    while let Some(step) = work.pop() {
        if seen.insert(Rc::as_ptr(step)) {
            let rule = step.forward_rule.or(step.backward_rule);
            names.extend(
                rule.and_then(|it| it.as_str().split(' ').next()).filter(|it| !it.is_empty()).map(str::to_owned),
            );
            work.extend(step.child_proofs.iter().flatten().rev());
        }
    }
}
