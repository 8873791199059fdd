//! Extraction: the cheapest schedule in a region's e-graph.
//!
//! Stalls overlap, so the cost of a term is no sum over its parts, and a bottom-up extractor cannot find it. This one
//! walks forwards. Each class gets the timelines with which it can be reached, less those that another beats in every
//! respect and those whose lower bound is no better than a known schedule. That is exact. If more are left after some
//! number of units than a pass may keep, it keeps the most promising and is no longer exact.

use crate::cost::timeline::{Cycles, Timeline};
use crate::rewrite::Rewrite;
use crate::schedule::bound::{Bounds, Rests};
use crate::schedule::egraph::{Edge, Schedules};
use crate::schedule::region::Region;
use crate::schedule::set::Set;
use crate::schedule::state::{State, Step};
use egg::Id;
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
    Near(&'g [u8], usize),
}

/// One walk over the e-graph.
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
    pub steps: Vec<(Rewrite, Step)>,
}

/// What a pass has found.
pub(crate) struct Extracted {
    /// The best schedule that it has seen, if that beats the known one.
    pub best: Option<Schedule>,
    /// Whether none of its orders does better.
    pub is_exact: bool,
}

/// A way to reach a class.
#[derive(Clone)]
struct Label {
    timeline: Timeline,
    /// No completion of it scores less.
    floor: Cycles,
    /// How long it has not issued units.
    idle: Cycles,
    /// How many steps it has taken early, so that of equal schedules the one nearest to the input wins.
    moved: u16,
    /// Its last step, in the trail.
    trail: Option<u32>,
}

/// A class with the labels that have reached it.
struct Reached {
    rest: Rests,
    labels: SmallVec<[Label; 1]>,
}

type Layer = IndexMap<Id, Reached, FxBuildHasher>;

struct Walk<'w, 'r> {
    region: &'r Region<'r>,
    bounds: &'w Bounds,
    pass: Pass<'w>,
    trail: Vec<(Option<u32>, Rewrite, Step)>,
    is_exact: bool,
}

/// Finds the cheapest schedule of a pass.
pub(crate) fn extract<'r>(
    region: &'r Region<'r>,
    bounds: &Bounds,
    schedules: &mut Schedules<'r>,
    pass: Pass,
) -> Extracted {
    let mut walk = Walk { region, bounds, pass, trail: Vec::new(), is_exact: true };
    let start = Label { timeline: region.entry.clone(), floor: 0, idle: 0, moved: 0, trail: None };
    let mut layer =
        Layer::from_iter([(schedules.root, Reached { rest: Rests::default(), labels: SmallVec::from_elem(start, 1) })]);
    let mut edges = Vec::new();
    for _ in 0..region.nodes.len() {
        let mut next = Layer::default();
        while !layer.is_empty() {
            let mut filled = Layer::default();
            for (class, reached) in layer {
                let units = walk.candidates(schedules.state(class), &reached.labels[0].timeline);
                schedules.edges(class, units, &mut edges);
                for edge in edges.drain(..) {
                    let into = if matches!(edge.step, Step::Unit(_)) { &mut next } else { &mut filled };
                    walk.follow(&reached.labels, edge, schedules.state(edge.rest), into);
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
    let best =
        ends.filter(|it| it.0 < pass.known).min_by_key(|(score, label)| (*score, label.timeline.now, label.moved));
    let schedule = |(score, label): (Cycles, &Label)| {
        let trail = std::iter::successors(label.trail, |&at| walk.trail[at as usize].0);
        let mut steps: Vec<_> = trail.map(|at| walk.trail[at as usize]).map(|it| (it.1, it.2)).collect();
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
                let left = guide.iter().map(|&unit| usize::from(unit)).skip_while(|&unit| state.issued.has(unit));
                let is_ready =
                    |&unit: &usize| !state.issued.has(unit) && region.nodes[unit].after.within(&state.issued);
                left.take(reach).filter(is_ready).filter(is_allowed).collect()
            }
            Orders::Likely | Orders::First => {
                let start = |unit: usize| {
                    let ends = region.due(state, unit).map(|it| {
                        timeline.end_of(region.queues[usize::from(it.own.event)], it.own.age.unwrap_or(0).into()) + 1
                    });
                    let own = region.nodes[unit].pieces.first().map_or(0, |it| timeline.start(&it.timing).0);
                    ends.fold(own.max(timeline.now), Cycles::max)
                };
                let ready = region.ready(state).iter().filter(is_allowed);
                let mut ready: SmallVec<[_; 32]> =
                    ready.map(|unit| (start(unit), Reverse(self.bounds.tails[unit]), unit)).collect();
                if matches!(self.pass.orders, Orders::First) {
                    self.is_exact = false;
                    return ready.iter().min().map(|it| it.2).into_iter().collect();
                }
                let mut chosen: Set = ready.iter().take(1).map(|it| it.2).collect();
                ready.sort_unstable();
                chosen |= ready.iter().take(LIKELY[0]).map(|it| it.2).collect();
                ready.sort_unstable_by_key(|it| (it.1, it.0, it.2));
                chosen |= ready.iter().take(LIKELY[1]).map(|it| it.2).collect();
                self.is_exact &= chosen.iter().count() == ready.len();
                chosen
            }
        }
    }

    /// Takes labels along an edge, into the class of `state`.
    fn follow(&mut self, labels: &[Label], edge: Edge, state: &State, into: &mut Layer) {
        let (region, filler);
        region = self.region;
        let (pieces, tail) = match edge.step {
            Step::Unit(unit) => {
                (&region.nodes[usize::from(unit)].pieces[..], Some(self.bounds.tails[usize::from(unit)]))
            }
            Step::Filler(number) => {
                filler = region.fillers.pieces(number);
                (&filler[..], None)
            }
        };
        let rest = into.get(&edge.rest).map_or_else(|| self.bounds.rests(region.left(state)), |it| it.rest);
        let is_moved = matches!(edge.rewrite, Rewrite::HoistAccess | Rewrite::FillShadow | Rewrite::AwaitEarly);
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
            let reached = into.entry(edge.rest).or_insert_with(|| Reached { rest, labels: SmallVec::new() });
            let beats = |this: &Label, that: &Label| {
                this.timeline.is_no_later(&that.timeline)
                    && (this.moved <= that.moved || !that.timeline.is_no_later(&this.timeline))
            };
            if !reached.labels.iter().any(|known| beats(known, &next)) {
                reached.labels.retain(|known| !beats(&next, known));
                self.trail.push((label.trail, edge.rewrite, edge.step));
                reached.labels.push(Label { trail: Some(self.trail.len() as u32 - 1), ..next });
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
            let limit = *keys.select_nth_unstable(self.pass.width).1;
            layer.retain(|_, reached| {
                reached.labels.retain(|label| key(label) < limit);
                !reached.labels.is_empty()
            });
        }
        layer
    }
}
