//! Whether the branches on the way from the entry through a witness can all go that way.

use crate::check::hazard::{Hazard, Options};
use crate::check::machine::Machine;
use crate::check::sequences::Sequences;
use crate::check::witness::{self, Progress};
use crate::symbolic::{Probes, Program, Query, Route, Solution, Terms, Trace, has_example};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use waitless_ir::semantics::{Fact, Workgroup};
use waitless_ir::{Function, Rules};

/// How many other paths are tried for the witnesses of one function.
const MOST_DETOURS: usize = 100;

/// The shortest way from the entry to a path of instructions, and then that path.
pub(super) fn route_through(machine: &Machine, path: &[usize]) -> Option<Route> {
    let (function, first) = (machine.function, *path.first()?);
    let arrives = |(): &mut (), at| if at == first { Progress::Arrived } else { Progress::Onward };
    let mut blocks = blocks_of(function, &witness::search(machine, None, (), arrives)?);
    if function.blocks[0].insts.is_empty() {
        blocks = [vec![0], through_empty(function, 0, blocks[0]), blocks].concat();
    }
    let lead = blocks.len() - 1;
    blocks.extend(&blocks_of(function, path)[1..]);
    Some(Route { blocks, lead, wanted: Vec::new() })
}

#[derive(Clone)]
pub(super) enum Answer {
    Runs,
    /// The branches of these blocks cannot all go its way.
    Contradicts(Vec<usize>),
    Undecided,
}

/// Asks about the routes of one function, and remembers the answers.
pub(super) struct Routes<'r> {
    function: &'r Function,
    rules: &'r Rules,
    workgroup: &'r Workgroup,
    facts: &'r [Fact],
    /// The function with all its branches followed, and the terms of its runs.
    exact: Option<(Program, Terms)>,
    answers: FxHashMap<Route, Answer>,
    detours: usize,
}

impl<'r> Routes<'r> {
    pub fn new(machine: &Machine<'r>, workgroup: &'r Workgroup, facts: &'r [Fact]) -> Self {
        let (function, rules) = (machine.function, machine.rules);
        Routes { function, rules, workgroup, facts, exact: None, answers: FxHashMap::default(), detours: 0 }
    }

    /// How many different routes have been asked about.
    pub fn asked(&self) -> usize {
        self.answers.len()
    }

    /// The function's loops and values, once a route has been asked about.
    pub fn program(&self) -> Option<&Program> {
        self.exact.as_ref().map(|(program, _)| program)
    }

    pub fn ask(&mut self, route: Route) -> Answer {
        let Routes { function, rules, workgroup, facts, .. } = *self;
        let (program, terms) = self.exact.get_or_insert_with(|| {
            (Program::new(function.clone(), rules, Probes::default(), |_| true, facts), Terms::of(workgroup))
        });
        let answer = |route: &Route| {
            let run = Trace::new(program, rules, terms, workgroup, route);
            if let Some(branch) = run.branches.iter().find(|it| it.holds == Terms::ZERO) {
                return Answer::Contradicts(vec![branch.block]);
            }
            let branches = run.branches.iter().unique_by(|it| it.holds).collect_vec();
            if has_example(terms, &branches.iter().map(|it| it.holds).chain(run.facts.iter().copied()).collect_vec()) {
                return Answer::Runs;
            }
            let mut query = Query::new(terms);
            let side = query.wave(u32::MAX);
            query.assert_all(&run.facts, side);
            branches.iter().for_each(|branch| query.assert_optional(branch.holds, side));
            match query.check() {
                Solution::Impossible(core) => Answer::Contradicts(core.iter().map(|&at| branches[at].block).collect()),
                Solution::Possible(_) => Answer::Runs,
                Solution::Undecided => Answer::Undecided,
            }
        };
        self.answers.entry(route).or_insert_with_key(answer).clone()
    }

    /// A path of a hazard that can run, where its shortest cannot. Each try leaves out one more edge of a contradiction.
    pub fn detour(&mut self, hazard: &Hazard, options: &Options) -> Option<Vec<usize>> {
        let (mut work, mut seen) = (vec![BTreeSet::<(usize, usize)>::new()], FxHashSet::default());
        while let Some(avoided) = work.pop().filter(|_| self.detours < MOST_DETOURS) {
            self.detours += 1;
            let mut pruned = self.function.clone();
            avoided.iter().for_each(|&(from, to)| pruned.blocks[from].successors.retain(|it| *it != to));
            let (machine, mut hazard) =
                (Machine::new(&pruned, self.rules), Hazard { path: Vec::new(), ..hazard.clone() });
            witness::find_path(&machine, &Sequences::new(&machine, options), &mut hazard);
            let Some(route) = route_through(&machine, &hazard.path) else { continue };
            match self.ask(route.clone()) {
                Answer::Runs => return Some(hazard.path),
                Answer::Contradicts(blocks) => {
                    let edges = route.blocks.into_iter().tuple_windows().filter(|(from, _)| blocks.contains(from));
                    let sets = edges.map(|edge| avoided.iter().copied().chain([edge]).collect::<BTreeSet<_>>());
                    work.extend(sets.filter(|set| seen.insert(set.clone())));
                }
                Answer::Undecided => {}
            }
        }
        None
    }
}

/// The blocks that a path of instructions goes through, with the empty ones between them.
pub(super) fn blocks_of(function: &Function, path: &[usize]) -> Vec<usize> {
    let mut blocks: Vec<usize> = Vec::new();
    for &at in path {
        let block = function.block_of(at);
        if blocks.is_empty() || function.blocks[block].insts.start == at {
            blocks.extend(blocks.last().map_or(Vec::new(), |&from| through_empty(function, from, block)));
            blocks.push(block);
        }
    }
    blocks
}

/// The fewest empty blocks through which one block leads to another.
fn through_empty(function: &Function, from: usize, to: usize) -> Vec<usize> {
    let (mut routes, mut next) = (vec![vec![from]], 0);
    while let Some(route) = routes.get(next).cloned() {
        let successors = &function.blocks[route[route.len() - 1]].successors;
        if successors.contains(&to) {
            return route[1..].to_vec();
        }
        let is_new =
            |block: &&usize| function.blocks[**block].insts.is_empty() && !routes.iter().any(|it| it.contains(block));
        let onward = successors.iter().filter(is_new).map(|&block| [&route[..], &[block]].concat()).collect_vec();
        routes.extend(onward);
        next += 1;
    }
    Vec::new()
}
