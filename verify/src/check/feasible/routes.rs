//! Whether the branches on the way from the entry through a witness can all go that way.

use crate::check::hazard::{Hazard, Options};
use crate::check::machine::Machine;
use crate::check::sequences::Sequences;
use crate::check::witness;
use crate::symbolic::{Conditions, Joint, Probes, Program, Route, Terms, Trace};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeSet, VecDeque};
use waitless_ir::semantics::{Fact, Workgroup};
use waitless_ir::{Function, Rules};

/// How many other paths are tried for the witnesses of one function.
const MOST_DETOURS: usize = 100;

/// How many other ways from the entry are tried for one witness.
const MOST_LEADS: usize = 8;

type Edges = BTreeSet<(usize, usize)>;

/// The fewest blocks from the entry up to just before `goal`, on no edge that `is_avoided`.
fn lead_to(function: &Function, goal: usize, is_avoided: impl Fn(usize, usize) -> bool) -> Option<Vec<usize>> {
    let (mut parents, mut queue) = (vec![None; function.blocks.len()], VecDeque::from([0]));
    while let Some(block) = queue.pop_front() {
        if block == goal {
            return Some(
                std::iter::successors(parents[goal], |&it| parents[it]).collect_vec().into_iter().rev().collect(),
            );
        }
        for &next in function.blocks[block].successors.iter().filter(|&&next| next != 0 && !is_avoided(block, next)) {
            if parents[next].is_none() {
                parents[next] = Some(block);
                queue.push_back(next);
            }
        }
    }
    None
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
    conditions: Conditions,
    /// The edges that the last way from the entry that could run has had to avoid.
    avoided: Edges,
    detours: usize,
}

impl<'r> Routes<'r> {
    pub fn new(machine: &Machine<'r>, workgroup: &'r Workgroup, facts: &'r [Fact]) -> Self {
        let (function, rules) = (machine.function, machine.rules);
        let (answers, conditions, avoided) = Default::default();
        Routes { function, rules, workgroup, facts, exact: None, answers, conditions, avoided, detours: 0 }
    }

    /// The function's loops and values, once a route has been asked about.
    pub fn program(&self) -> Option<&Program> {
        self.exact.as_ref().map(|(program, _)| program)
    }

    fn ask(&mut self, route: Route) -> Answer {
        let Routes { function, rules, workgroup, facts, .. } = *self;
        let (program, terms) = self.exact.get_or_insert_with(|| {
            (Program::new(function.clone(), rules, Probes::default(), |_| true, facts), Terms::of(workgroup))
        });
        let answer = |route: &Route| {
            let run = Trace::new(program, rules, terms, workgroup, route);
            let branches = run.branches.iter().unique_by(|it| it.holds).collect_vec();
            match self.conditions.together(terms, &run.facts, &branches.iter().map(|it| it.holds).collect_vec()) {
                Joint::Possible => Answer::Runs,
                Joint::Impossible(core) => Answer::Contradicts(core.iter().map(|&at| branches[at].block).collect()),
                Joint::Undecided => Answer::Undecided,
            }
        };
        self.answers.entry(route).or_insert_with_key(answer).clone()
    }

    /// Whether some way from the entry lets a path of blocks run, with the last route that was tried.
    ///
    /// The path is one of `function`, whose blocks are copies of those that `original` gives. Where a branch on the way
    /// there contradicts others, the next try takes it the other way.
    pub fn through(
        &mut self,
        function: &Function,
        original: impl Fn(usize) -> usize,
        path: &[usize],
    ) -> Option<(Route, Answer)> {
        let lead = |avoided: &Edges| {
            lead_to(function, *path.first()?, |from, to| avoided.contains(&(original(from), original(to))))
        };
        let (mut avoided, mut all_blocks) =
            (Some(self.avoided.clone()).filter(|it| lead(it).is_some()).unwrap_or_default(), Vec::new());
        for tries in 1.. {
            let way = lead(&avoided)?;
            let route = Route {
                blocks: way.iter().chain(path).map(|&it| original(it)).collect(),
                lead: way.len(),
                wanted: Vec::new(),
            };
            let blocks = match self.ask(route.clone()) {
                Answer::Contradicts(blocks) => blocks,
                answer => {
                    self.avoided = avoided;
                    return Some((route, answer));
                }
            };
            let edges =
                route.blocks[..=route.lead].iter().copied().tuple_windows().filter(|(from, _)| blocks.contains(from));
            let edges: Vec<(usize, usize)> = edges.filter(|&edge| lead(&[edge].into()).is_some()).collect();
            if edges.is_empty() {
                return Some((route, Answer::Contradicts(blocks)));
            }
            all_blocks.extend(blocks);
            // An earlier choice gives way if the two cannot both be kept.
            let besides = |&edge: &(usize, usize)| Some(&avoided | &[edge].into()).filter(|it| lead(it).is_some());
            avoided = edges.iter().rev().find_map(besides).unwrap_or_else(|| [edges[edges.len() - 1]].into());
            if tries == MOST_LEADS {
                return Some((route, Answer::Contradicts(all_blocks)));
            }
        }
        None
    }

    /// A path of a hazard that can run, where its shortest cannot. Each try leaves out one more edge of a contradiction.
    pub fn detour(&mut self, hazard: &Hazard, options: &Options) -> Option<Vec<usize>> {
        let (mut work, mut seen) = (vec![Edges::new()], FxHashSet::default());
        while let Some(avoided) = work.pop().filter(|_| self.detours < MOST_DETOURS) {
            self.detours += 1;
            let mut pruned = self.function.clone();
            avoided.iter().for_each(|&(from, to)| pruned.blocks[from].successors.retain(|it| *it != to));
            let (machine, mut hazard) =
                (Machine::new(&pruned, self.rules), Hazard { path: Vec::new(), ..hazard.clone() });
            witness::find_path(&machine, &Sequences::new(&machine, options), &mut hazard);
            let Some((route, answer)) = self.through(&pruned, |it| it, &blocks_of(&pruned, &hazard.path)) else {
                continue;
            };
            match answer {
                Answer::Runs => return Some(hazard.path),
                Answer::Contradicts(blocks) => {
                    let edges = route
                        .blocks
                        .into_iter()
                        .skip(route.lead)
                        .tuple_windows()
                        .filter(|(from, _)| blocks.contains(from));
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
