//! The search in one region: which passes run, what they prove, and the instructions that they come to.

pub(crate) mod bound;
pub(crate) mod exact;
mod extract;
mod graph;
mod matches;
mod moves;
mod piece;
pub(crate) mod region;
mod set;
mod state;

use crate::analysis::hints;
use crate::cost::timeline::Cycles;
use crate::outcome::{Claim, Use};
use crate::rewrite::{Family, Rewrite};
use crate::schedule::bound::Bounds;
use crate::schedule::extract::{Orders, Pass, Schedule, extract};
use crate::schedule::graph::StateGraph;
use crate::schedule::region::Region;
use crate::schedule::state::Step;
use itertools::Itertools;
use waitless_ir::Inst;

/// The kinds of pass.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A quick look for a good order.
    Scout,
    /// As `Scout`, with another taste.
    EagerScout,
    /// A longer one.
    Wide,
    /// As `Wide`, with another taste.
    Eager,
    /// One that is exact if it can be, and otherwise goes on.
    Thorough,
    /// One that is exact, or gives up.
    Proof,
    /// As `Proof`, with far more room.
    LongProof,
    /// One that keeps a single schedule.
    Greedy,
}

/// The reach with which a good order is polished.
const POLISH_REACH: usize = 12;
/// The reaches with which the orders near the best one are searched, until one pass is exact.
const REACHES: [usize; 3] = [4, 3, 2];
/// Up to how many units a region gets a long proof.
const PROVABLE: usize = 100;
/// How often the search moves on to the neighbours of a better order.
const MOST_MOVES: usize = 3;

/// What the search of a region has come to.
pub(crate) struct Searched {
    /// The score of the region as it is written.
    pub written: Cycles,
    /// The least score that was found, and its schedule if that is less.
    pub score: Cycles,
    pub best: Option<Schedule>,
    /// No order scores less.
    pub bound: Cycles,
    pub claim: Claim,
    /// How many states and steps the graph holds.
    pub terms: usize,
}

struct Search<'r> {
    region: &'r Region<'r>,
    bounds: Bounds,
    graph: StateGraph,
    known: Cycles,
    best: Option<Schedule>,
}

impl<'r> Search<'r> {
    fn new(region: &'r Region<'r>) -> Self {
        let (bounds, known) = (Bounds::new(region, true), region.written_score());
        Search { region, bounds, graph: StateGraph::default(), known, best: None }
    }

    /// Runs a pass, and says whether it was exact.
    fn pass(&mut self, orders: Orders, kind: Kind) -> bool {
        let effort = self.region.needs.context.settings.effort as usize;
        let width = match kind {
            Kind::Greedy => 1,
            Kind::Scout | Kind::EagerScout => 4 * effort,
            Kind::Wide | Kind::Eager => 16 * effort,
            Kind::Thorough | Kind::Proof => 48 * effort,
            Kind::LongProof => (2000 * (effort - 1)).clamp(48, 16_000),
        };
        let exact_only = matches!(kind, Kind::Proof | Kind::LongProof);
        let is_eager = matches!(kind, Kind::Eager | Kind::EagerScout | Kind::Greedy);
        let pass = Pass { orders, width, exact_only, is_eager, known: self.known };
        let found = extract(self.region, &self.bounds, &mut self.graph, pass);
        if let Some(best) = found.best {
            (self.known, self.best) = (best.score, Some(best));
        }
        found.is_exact
    }

    fn order(&self) -> Vec<usize> {
        let issued = |best: &Schedule| best.steps.iter().filter(|it| it.filler.is_none()).map(|it| it.unit).collect();
        self.best.as_ref().map_or_else(|| (0..self.region.nodes.len()).collect(), issued)
    }

    fn look(&mut self) {
        let passes: &[_] = match self.region.needs.context.settings.is_greedy {
            true => &[(Orders::First, Kind::Greedy)],
            false => &[(Orders::Likely, Kind::Scout), (Orders::Likely, Kind::EagerScout)],
        };
        passes.iter().for_each(|&(orders, kind)| _ = self.pass(orders, kind));
    }

    fn run(&mut self, bound: Cycles, is_quick: bool) -> Claim {
        let (region, settings) = (self.region, self.region.needs.context.settings);
        let is_free = (1..region.nodes.len()).any(|unit| !region.nodes[unit].after.has(unit - 1));
        let is_pinned = region.units.len() > 2 && region.units.iter().all(|unit| unit.is_fixed);
        if settings.is_greedy {
            self.pass(Orders::First, Kind::Greedy);
            return if self.known <= bound { Claim::Optimal } else { Claim::OutOfEffort };
        }
        if !settings.has(Family::Motion) || !is_free {
            return match self.pass(Orders::Near(&self.order(), 1), Kind::Thorough) {
                true if is_free || is_pinned => Claim::OptimalInPlace,
                true => Claim::Optimal,
                false => Claim::OutOfEffort,
            };
        }
        // The input's order goes first, so that an instruction moves only if that gains something.
        self.pass(Orders::Near(&self.order(), 1), Kind::Scout);
        if is_quick {
            self.look();
            return Claim::OutOfEffort;
        }
        for (orders, kind) in [(Orders::Likely, Kind::Scout), (Orders::Any, Kind::Proof)] {
            if self.known <= bound || self.pass(orders, kind) {
                return Claim::Optimal;
            }
        }
        let scouted = self.known;
        for kind in [Kind::Wide, Kind::Eager] {
            self.pass(Orders::Likely, kind);
        }
        for _ in 0..MOST_MOVES {
            let known = self.known;
            self.pass(Orders::Near(&self.order(), POLISH_REACH), Kind::Wide);
            if self.known == known {
                break;
            }
        }
        // The better score prunes more, so a proof may now be within reach.
        let proof = match region.nodes.len() {
            ..=PROVABLE => Some(Kind::LongProof),
            _ => (self.known < scouted).then_some(Kind::Proof),
        };
        if self.known <= bound || proof.is_some_and(|kind| self.pass(Orders::Any, kind)) {
            return Claim::Optimal;
        }
        for reach in REACHES {
            for moves in 1..=MOST_MOVES {
                let (known, is_exact) = (self.known, self.pass(Orders::Near(&self.order(), reach), Kind::Proof));
                match is_exact {
                    false => break,
                    true if self.known <= bound => return Claim::Optimal,
                    true if self.known == known || moves == MOST_MOVES => return Claim::OptimalNearby(reach as u8),
                    true => {}
                }
            }
        }
        Claim::OutOfEffort
    }
}

/// The score of the best schedule that a quick look finds.
pub(crate) fn estimate(region: &Region) -> Cycles {
    let mut search = Search::new(region);
    search.look();
    search.known
}

pub(crate) fn search(region: &Region, is_quick: bool) -> Searched {
    let mut search = Search::new(region);
    let (bounds, written) = (&search.bounds, search.known);
    let bound = bounds.floor(region, &region.start, &region.entry, bounds.rests(region.all));
    const WAITS: [Rewrite; 2] = [Rewrite::CombineWaits, Rewrite::AwaitEarly];
    const MOVES: [Rewrite; 2] = [Rewrite::HoistAccess, Rewrite::FillShadow];
    let settings = region.needs.context.settings;
    let lacks = |rewrites: &[Rewrite]| rewrites.iter().any(|&it| !settings.allows(it));
    let is_narrowed = lacks(&WAITS) || settings.has(Family::Motion) && lacks(&MOVES);
    let claim = match if written <= bound { Claim::Optimal } else { search.run(bound, is_quick) } {
        Claim::OutOfEffort if settings.is_late() => Claim::OutOfTime,
        Claim::Optimal | Claim::OptimalNearby(_) if search.known > bound && is_narrowed => {
            Claim::OptimalWithFewerRewrites
        }
        Claim::OptimalInPlace if lacks(&WAITS) => Claim::OptimalWithFewerRewrites,
        claim => claim,
    };
    let bound = if claim == Claim::Optimal { search.known } else { bound };
    Searched { written, score: search.known, bound, claim, terms: search.graph.size(), best: search.best }
}

/// The instructions of a schedule, and the rewrites behind what is new in it. `before` is what runs before them.
pub(crate) fn lower(region: &Region, schedule: &Schedule, before: &[Inst]) -> (Vec<Inst>, Vec<Use>) {
    let (needs, old) = (region.needs, &region.needs.function.insts);
    let is_moved = schedule.steps.iter().any(|it| it.rewrite.family() == Some(Family::Motion));
    let (mut groups, mut uses, mut fillers) = (Vec::<Vec<Inst>>::new(), Vec::new(), Vec::new());
    for &Step { rewrite, unit, filler } in &schedule.steps {
        if let Some(filler) = filler {
            fillers.extend(region.fillers.pieces(filler).iter().map(|piece| (rewrite, piece.inst.clone())));
            continue;
        }
        let unit = &region.units[unit];
        let line = old[..unit.insts.end.min(unit.insts.start + 1)].last().map_or(0, |inst| inst.line);
        let (hints, mut given): (Vec<_>, Vec<_>) = unit.fillers.clone().partition(|&index| needs.facts[index].hint);
        // A wait or nop that stood here already keeps its line.
        for (rewrite, new) in fillers.drain(..) {
            let is_same = |inst: &Inst| match region.rules.wait_form(&new) {
                Some(_) => region.rules.meaning(inst).waits() == region.rules.meaning(&new).waits(),
                None => inst.same_as(&new),
            };
            let kept = given.iter().position(|&index| is_same(&old[index])).map(|at| old[given.remove(at)].clone());
            uses.extend(kept.is_none().then_some(Use { rewrite, line }));
            groups.push(vec![kept.unwrap_or(new.on_line(line))]);
        }
        uses.extend(given.iter().map(|&index| Use {
            rewrite: if region.rules.wait_form(&old[index]).is_some() { Rewrite::Await } else { Rewrite::Pad },
            line: old[index].line,
        }));
        uses.extend((rewrite != Rewrite::Issue).then_some(Use { rewrite, line }));
        groups.extend(hints.into_iter().filter(|_| !is_moved).map(|index| vec![old[index].clone()]));
        groups.push(old[unit.insts.clone()].to_vec());
    }
    // Code that was written without hints gets none.
    let insts = match is_moved && needs.facts.iter().any(|facts| facts.hint) {
        true => hints::derived(&groups, before, needs.context),
        false => hints::aimed(groups.concat(), &old[region.range()], needs.context),
    };
    (insts, uses.into_iter().sorted_by_key(|it| it.line).dedup().collect())
}
