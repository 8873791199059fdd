//! How often each branch is taken, and each loop repeats.

use crate::cost::measured::Measured;
use crate::cost::model::Model;
use crate::cost::nest::Nest;
use crate::cost::trips::{Count, constant_trips};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use waitless_ir::{Function, Inst, Rules};

/// The weight of an edge that is not expected to run. It is above 0, so that the code behind it still has a timeline.
const UNEXPECTED: f64 = 1e-9;

/// From a block to a block.
type Edge = (usize, usize);

/// Where a trip count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum TripSource {
    /// The user has set it.
    #[strum(to_string = "given")]
    Given,
    /// A profile.
    #[strum(to_string = "measured")]
    Measured,
    /// The constants in the code.
    #[strum(to_string = "constant")]
    Constant,
    /// The constants in the code, which were not followed to the loop's end.
    #[strum(to_string = "or more")]
    AtLeast,
    /// The model's default.
    #[strum(to_string = "assumed")]
    Assumed,
}

pub(crate) struct Odds {
    /// For each loop, how often its header runs each time that it is entered.
    pub trips: Vec<(f64, TripSource)>,
    /// For each block, the share of its runs that goes to each successor.
    pub shares: Vec<SmallVec<[f64; 2]>>,
}

/// How often each edge runs. What enters a block leaves it, which decides most edges.
/// Of the rest, one towards a loop takes what it can, and others share what is left.
fn edge_runs(nest: &Nest, runs: &[f64], guarded: &FxHashSet<Edge>) -> FxHashMap<Edge, f64> {
    let (graph, mut known) = (&nest.graph, FxHashMap::<Edge, f64>::default());
    let leaving = |block: usize| graph.successors[block].iter().map(|&to| (block, to)).collect_vec();
    let entering = |block: usize| graph.predecessors[block].iter().map(|&from| (from, block)).collect_vec();
    let open = |edges: Vec<Edge>, total: f64, known: &FxHashMap<Edge, f64>| {
        let left = total - edges.iter().filter_map(|edge| known.get(edge)).sum::<f64>();
        (edges.into_iter().filter(|edge| !known.contains_key(edge)).collect_vec(), left.max(0.0))
    };
    // Earlier blocks go first, as a trace may end before its waves do.
    let mut work: BTreeSet<usize> = (0..graph.order.len()).collect();
    for &guessed in &graph.order {
        while let Some(block) = work.pop_first().map(|rank| graph.order[rank]) {
            for (edges, total) in
                [(leaving(block), runs[block]), (entering(block), runs[block] - f64::from(block == 0))]
            {
                let (edges, left) = open(edges, total, &known);
                if let [edge] = edges[..] {
                    known.insert(edge, left);
                    work.extend([graph.rank[edge.0], graph.rank[edge.1]]);
                }
            }
        }
        let (edges, left) = open(leaving(guessed), runs[guessed], &known);
        let to_loop = edges.iter().filter(|edge| guarded.contains(edge)).exactly_one().ok();
        let behind: f64 = edges.iter().map(|&(_, to)| runs[to]).sum();
        let guess = |&edge: &Edge| match to_loop.map(|it| (*it, left.min(runs[it.1]))) {
            Some((to_loop, most)) if edge == to_loop => most,
            Some((_, most)) => (left - most) / (edges.len() - 1) as f64,
            None => left * runs[edge.1] / behind.max(UNEXPECTED),
        };
        known.extend(edges.iter().map(|edge| (*edge, guess(edge))));
        work.extend(edges.iter().map(|&(_, to)| graph.rank[to]));
    }
    known
}

/// The edges that a run must take to get to a loop from the start of the code around it.
fn toward_loops(nest: &Nest) -> FxHashSet<Edge> {
    let mut edges = FxHashSet::default();
    for (found, &parent) in nest.loops.iter().zip(&nest.parents) {
        for (below, above) in nest.above(found.header).tuple_windows() {
            let mut forward = nest.graph.predecessors[below].iter().filter(|&&it| !nest.graph.is_back_edge(it, below));
            let is_new = !forward.all(|&it| it == above) || edges.insert((above, below));
            if !is_new || nest.innermost[above] != parent || parent.is_some_and(|it| nest.loops[it].header == above) {
                break;
            }
        }
    }
    edges
}

impl Odds {
    /// `taken` gives the cases in 100 in which a branch jumps, if nothing else is known.
    pub fn new(function: &Function, rules: &Rules, nest: &Nest, model: &Model, taken: impl Fn(&Inst) -> u32) -> Odds {
        let runs = model.measured(function).map(|it: &Measured| &it.runs);
        let guarded = toward_loops(nest);
        let edges = runs.map(|runs| edge_runs(nest, runs, &guarded));
        let constants = if model.has_trips() { Vec::new() } else { constant_trips(function, rules, nest) };
        let trips_of = |at: usize| {
            let (header, usual) = (nest.loops[at].header, model.trips());
            let measured = runs.zip(edges.as_ref()).filter(|(runs, _)| runs[header] > 0.0).and_then(|(runs, edges)| {
                let entered = nest.entries(at).map(|from| edges[&(from, header)]).sum::<f64>() + f64::from(header == 0);
                (entered > UNEXPECTED).then(|| (runs[header] / entered).max(1.0))
            });
            match (measured, constants.get(at).copied().flatten()) {
                _ if model.has_trips() => (usual.into(), TripSource::Given),
                (Some(trips), _) => (trips, TripSource::Measured),
                (_, Some(Count::Exactly(trips))) => (trips.into(), TripSource::Constant),
                (_, Some(Count::AtLeast(trips))) if trips > usual => (trips.into(), TripSource::AtLeast),
                _ => (usual.into(), TripSource::Assumed),
            }
        };
        let trips = (0..nest.loops.len()).map(trips_of).collect_vec();
        let shares_of = |(at, block): (usize, &waitless_ir::Block)| {
            let stays = |next: usize| nest.innermost[at].is_none_or(|found| nest.loops[found].contains(next));
            let left = nest.innermost[at].filter(|_| block.successors.iter().any(|&next| !stays(next)));
            let to_loop = block.successors.iter().filter(|&&next| guarded.contains(&(at, next))).exactly_one().ok();
            let is_measured = runs.is_some_and(|it| it[at] > 0.0) && !(left.is_some() && model.has_trips());
            let jumps = function.insts[block.insts.clone()].last().map_or(50, &taken);
            let weight = |&next: &usize| match (edges.as_ref().filter(|_| is_measured), left, to_loop, block.taken) {
                (Some(edges), ..) => edges.get(&(at, next)).copied().unwrap_or(0.0).max(UNEXPECTED),
                (_, Some(left), ..) if stays(next) => (trips[left].0 - 1.0).max(0.01),
                (_, None, Some(&to_loop), _) if next != to_loop => UNEXPECTED,
                (_, None, None, Some(target)) => f64::from(if next == target { jumps } else { 100 - jumps }),
                _ => 1.0,
            };
            let all: f64 = block.successors.iter().map(weight).sum();
            block.successors.iter().map(|next| weight(next) / all).collect()
        };
        Odds { shares: function.blocks.iter().enumerate().map(shares_of).collect(), trips }
    }
}
