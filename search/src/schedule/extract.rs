//! Extraction: the cheapest schedule in a region's graph of states.
//!
//! Stalls overlap, so the cost of a path is no sum over its steps, and no one path to a state is the best. So this
//! walks forwards. Each state gets the timelines with which it can be reached, less those that another beats in every
//! respect and those whose lower bound is no better than a known schedule. That is exact. If more are left after some
//! number of units than a pass may keep, it keeps the most promising and is no longer exact.

use crate::cost::timeline::{Cycles, Timeline};
use crate::rewrite::Rewrite;
use crate::schedule::bound::{Bounds, Rests};
use crate::schedule::graph::{Edge, StateGraph, StateId};
use crate::schedule::region::Region;
use crate::schedule::set::Set;
use crate::schedule::state::{State, Step};
use index_vec::IndexVec;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use std::cmp::Reverse;

/// The orders that a pass considers.
#[derive(Clone, Copy)]
pub(crate) enum Orders<'g> {
    /// All that keep the dependences.
    Any,
    /// Those that follow a few of the likeliest units at each step.
    Likely,
    /// The one of a list scheduler: at each step the unit that can start soonest, and of those the longest tail.
    First,
    /// Those in which no unit overtakes one that stands this many places or more before it in a guide.
    Near(&'g [usize], usize),
}

/// One walk over the graph.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'g> {
    pub orders: Orders<'g>,
    /// How many timelines it keeps for each number of units.
    pub width: usize,
    /// Whether it gives up once it cannot be exact.
    pub exact_only: bool,
    /// Whether it ranks timelines by their idle time too, which the bound may not yet show.
    pub is_eager: bool,
    /// The score to beat.
    pub known: Cycles,
}

#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    pub score: Cycles,
    pub steps: Vec<Step>,
}

/// What a pass has found.
pub(crate) struct Extracted {
    /// The best schedule that it has seen, if that beats the known one.
    pub best: Option<Schedule>,
    /// Whether none of its orders does better.
    pub is_exact: bool,
}

index_vec::define_index_type! { struct TrailId = u32; }

/// A way to reach a state.
#[derive(Clone, Default)]
struct Label {
    timeline: Timeline,
    /// No completion of it scores less.
    floor: Cycles,
    /// How long it has not issued units.
    idle: Cycles,
    /// How many steps it has taken early, so that of equal schedules the one nearest to the input wins.
    moved: u16,
    /// Its last step, in the trail.
    trail: Option<TrailId>,
}

/// A state with the labels that have reached it.
struct Reached {
    rest: Rests,
    labels: SmallVec<[Label; 1]>,
}

type Layer = IndexMap<StateId, Reached, FxBuildHasher>;

struct Walk<'w, 'r> {
    region: &'r Region<'r>,
    bounds: &'w Bounds,
    pass: Pass<'w>,
    /// The steps that labels have taken, each with the one before it.
    trail: IndexVec<TrailId, (Step, Option<TrailId>)>,
    is_exact: bool,
}

/// Finds the cheapest schedule of a pass.
pub(crate) fn extract(region: &Region, bounds: &Bounds, graph: &mut StateGraph, pass: Pass) -> Extracted {
    let mut walk = Walk { region, bounds, pass, trail: IndexVec::new(), is_exact: true };
    let labels = SmallVec::from([Label { timeline: region.entry.clone(), ..Label::default() }]);
    let mut layer = Layer::from_iter([(graph.id(region.start.clone()), Reached { rest: Rests::default(), labels })]);
    let mut edges = Vec::new();
    for _ in 0..region.nodes.len() {
        let mut next = Layer::default();
        while !layer.is_empty() {
            let mut filled = Layer::default();
            for (from, reached) in layer {
                let units = walk.candidates(graph.state(from), &reached.labels[0].timeline);
                graph.edges(region, from, units, &mut edges);
                for edge in edges.drain(..) {
                    let into = if edge.step.filler.is_none() { &mut next } else { &mut filled };
                    walk.follow(&reached.labels, edge, graph.state(edge.to), into);
                }
            }
            layer = filled;
        }
        layer = walk.narrowed(next);
        if pass.exact_only && !walk.is_exact || region.needs.context.settings.is_late() {
            return Extracted { best: None, is_exact: false };
        }
    }
    let ends = layer.values().flat_map(|it| &it.labels).map(|label| (region.score(&label.timeline), label));
    let better = ends.filter(|&(score, _)| score < pass.known);
    let best = better.min_by_key(|(score, label)| (*score, label.timeline.now, label.moved));
    let schedule = |(score, label): (Cycles, &Label)| {
        let entry = |at: Option<TrailId>| at.map(|at| walk.trail[at]);
        let trail = std::iter::successors(entry(label.trail), |&(_, earlier)| entry(earlier));
        let mut steps: Vec<_> = trail.map(|(step, _)| step).collect();
        steps.reverse();
        Schedule { score, steps }
    };
    Extracted { best: best.map(schedule), is_exact: walk.is_exact }
}

impl Walk<'_, '_> {
    /// The ready units that the pass tries in a state.
    fn candidates(&mut self, state: &State, timeline: &Timeline) -> Set {
        /// How many of the units that can start soonest, and of those with the longest tails, are likely.
        const LIKELY: [usize; 2] = [3, 2];
        let (region, settings) = (self.region, self.region.needs.context.settings);
        let is_allowed = |&unit: &usize| settings.allows(region.issuing(state, unit));
        match self.pass.orders {
            _ if state.promised.is_some() => region.ready(state),
            Orders::Any => region.ready(state).iter().filter(is_allowed).collect(),
            Orders::Near(guide, reach) => {
                let left = guide.iter().copied().skip_while(|&unit| state.issued.has(unit));
                let is_ready =
                    |&unit: &usize| !state.issued.has(unit) && region.nodes[unit].after.within(&state.issued);
                left.take(reach).filter(is_ready).filter(is_allowed).collect()
            }
            Orders::Likely | Orders::First => {
                let start = |unit: usize| {
                    let ends = region.due(state, unit).map(|track| region.end_of(track, timeline) + 1);
                    let (own, _) =
                        region.nodes[unit].pieces.first().map(|it| timeline.start(&it.timing)).unwrap_or_default();
                    ends.fold(own.max(timeline.now), Cycles::max)
                };
                let ready = region.ready(state).iter().filter(is_allowed);
                let mut ready: SmallVec<[_; 32]> =
                    ready.map(|unit| (start(unit), Reverse(self.bounds.tails[unit]), unit)).collect();
                let first =
                    |ready: &[_], count: usize| ready.iter().take(count).map(|&(_, _, unit)| unit).collect::<Set>();
                let mut chosen = first(&ready, 1);
                ready.sort_unstable();
                if matches!(self.pass.orders, Orders::First) {
                    self.is_exact = false;
                    return first(&ready, 1);
                }
                chosen |= first(&ready, LIKELY[0]);
                ready.sort_unstable_by_key(|&(start, tail, unit)| (tail, start, unit));
                chosen |= first(&ready, LIKELY[1]);
                self.is_exact &= chosen.iter().count() == ready.len();
                chosen
            }
        }
    }

    /// Takes labels along an edge, to `state`.
    fn follow(&mut self, labels: &[Label], edge: Edge, state: &State, into: &mut Layer) {
        let (region, Step { rewrite, unit, filler }) = (self.region, edge.step);
        let filler = filler.map(|id| region.fillers.pieces(id));
        let pieces = filler.as_deref().unwrap_or(&region.nodes[unit].pieces);
        let tail = filler.is_none().then(|| self.bounds.tails[unit]);
        let rest = into.get(&edge.to).map_or_else(|| self.bounds.rests(region.left(state)), |it| it.rest);
        let is_moved = matches!(rewrite, Rewrite::HoistAccess | Rewrite::FillShadow | Rewrite::AwaitEarly);
        for label in labels {
            let mut next = Label { moved: label.moved + u16::from(is_moved), ..label.clone() };
            for (at, piece) in pieces.iter().enumerate() {
                let (before, (stall, _)) = (next.timeline.now, next.timeline.run(&piece.timing));
                next.idle += stall + if tail.is_some() { 0 } else { piece.timing.issue };
                next.floor = next.floor.max(tail.filter(|_| at == 0).map_or(0, |tail| before + stall + tail));
            }
            next.floor = next.floor.max(self.bounds.floor(region, state, &next.timeline, rest));
            if next.floor >= self.pass.known {
                continue;
            }
            let reached = into.entry(edge.to).or_insert_with(|| Reached { rest, labels: SmallVec::new() });
            let beats = |this: &Label, that: &Label| {
                this.timeline.is_no_later(&that.timeline)
                    && (this.moved <= that.moved || !that.timeline.is_no_later(&this.timeline))
            };
            if !reached.labels.iter().any(|known| beats(known, &next)) {
                reached.labels.retain(|known| !beats(&next, known));
                reached.labels.push(Label { trail: Some(self.trail.push((edge.step, label.trail))), ..next });
            }
        }
    }

    /// Keeps as many labels of a layer as the pass may.
    fn narrowed(&mut self, mut layer: Layer) -> Layer {
        let key = |label: &Label| {
            (label.floor + if self.pass.is_eager { label.idle } else { 0 }, label.idle, label.moved, label.trail)
        };
        let mut keys: Vec<_> = layer.values().flat_map(|it| &it.labels).map(key).collect();
        if keys.len() > self.pass.width {
            self.is_exact = false;
            let (_, &mut limit, _) = keys.select_nth_unstable(self.pass.width);
            layer.retain(|_, reached| {
                reached.labels.retain(|label| key(label) < limit);
                !reached.labels.is_empty()
            });
        }
        layer
    }
}
