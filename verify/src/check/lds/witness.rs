//! Seeks a run in which a conflict is real.
//!
//! Each wave's path from the entry is followed exactly, and z3 looks for inputs, waves and lanes with which every
//! branch goes that way and the two accesses share a byte. The model is then replayed without z3. If the addresses use
//! results that are not modelled, the byte must be shared whatever those are.

use super::flight::{Conflict, Overlap};
use super::layout::Layout;
use super::meeting::Stop;
use super::overlap::{Touch, Waves, lds_size, sharing};
use super::study::Study;
use crate::symbolic::{APPROXIMATE, Effort, Query, Route, Side, Solution, Terms, Trace};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use waitless_ir::Rules;
use waitless_ir::semantics::{Ids, Workgroup};

/// Where the size of a workgroup is not stated, an overlap that needs more work-items than this is not certain.
const USUAL_WORKGROUP: usize = 256;
/// What it costs to take a branch the other way from the first wave, in blocks.
const PARTING: usize = 1000;
/// What it costs to take a branch that has contradicted the other wave's, and how often a detour is sought.
const AVOIDED: usize = 100;
const MOST_DETOURS: usize = 4;
/// For how many conflicts at one instruction a witness is sought, and for how many in all.
const MOST_TRIES: usize = 3;
const MOST_ERRORS: usize = 24;
/// The same in all, under a rule that only warns.
const MOST_WARNINGS: usize = 4;

/// Why no run was found.
#[derive(Clone, Copy, strum::Display)]
pub enum Obstacle {
    #[strum(to_string = "and z3 gave up")]
    GaveUp,
    #[strum(to_string = "and it is not known at which barriers the waves meet")]
    Unpaired,
    #[strum(to_string = "{0}")]
    Other(&'static str),
}

fn doubtful(why: &'static str) -> Judgement {
    Judgement::Doubtful(Obstacle::Other(why), Vec::new())
}

#[derive(Clone)]
pub enum Judgement {
    /// It happens, as this note about the second access says.
    Real(String),
    /// No run is found, for this reason. Remembering the branches of these blocks may rule it out.
    Doubtful(Obstacle, Vec<usize>),
    Untried,
}

impl Judgement {
    pub fn refuting_branches(&self) -> Vec<usize> {
        if let Judgement::Doubtful(_, blocks) = self { blocks.clone() } else { Vec::new() }
    }
}

/// A route for each wave, and which waves those may be.
type Trial = (Vec<Route>, Waves);

#[derive(Default)]
pub struct Witnesses {
    terms: Option<Terms>,
    judged: FxHashMap<Trial, Judgement>,
    effort: Effort,
    /// The work that z3 has spent.
    spent: u64,
}

/// Edges between blocks.
type Edges = FxHashSet<(usize, usize)>;

/// The cheapest path of places from the entry to just before `goal`, with `barriers` arrivals on it if that is given.
fn lead(
    study: &Study,
    layout: &Layout,
    class: u32,
    goal: usize,
    barriers: Option<usize>,
    [usual, avoided]: [&Edges; 2],
) -> Option<Vec<usize>> {
    let places = &layout.unfolding.places;
    let (mut parents, mut queue) = (FxHashMap::default(), BinaryHeap::from([Reverse((0, (0, 0), None))]));
    while let Some(Reverse((cost, here @ (place, count), parent))) = queue.pop() {
        if parents.contains_key(&here) {
            continue;
        }
        parents.insert(here, parent);
        if here == (goal, barriers.unwrap_or(0)) {
            let path = std::iter::successors(parent, |it| parents[it]).collect_vec();
            return Some(path.into_iter().rev().map(|(place, _)| place).collect());
        }
        let block = places[place].block;
        let count = barriers.map_or(0, |_| count + study.arrivals[block].len());
        for edge in places[place].edges.iter().filter(|it| it.waves & class != 0 && count <= barriers.unwrap_or(0)) {
            let step = (block, places[edge.to].block);
            let parts = !places[place].may_part && places[place].edges.len() > 1 && !usual.contains(&step);
            let toll =
                PARTING * usize::from(parts && !usual.is_empty()) + AVOIDED * usize::from(avoided.contains(&step));
            queue.push(Reverse((cost + 1 + toll, (edge.to, count), Some(here))));
        }
    }
    None
}

/// The route of each wave of a conflict.
fn routes(study: &Study, layout: &Layout, conflict: &Conflict, avoided: &Edges) -> Option<Vec<Route>> {
    let Overlap { second, waves: Waves::One(own @ other) | Waves::Two(own, other), ref across, .. } = conflict.overlap;
    let block = |place: usize| layout.unfolding.places[place].block;
    let route = |lead: Vec<usize>, rest: &[usize]| {
        let blocks = lead.iter().chain(rest).map(|&it| block(it)).collect();
        Route { blocks, lead: lead.len(), wanted: Vec::new() }
    };
    let mut first =
        route(lead(study, layout, own, conflict.first.place, None, [&Edges::default(), avoided])?, &conflict.places);
    first.wanted.push((first.lead, layout.access(conflict.first).inst));
    let last = |route: &Route| (route.blocks.len() - 1, layout.access(second).inst);
    let Some(across) = across else {
        first.wanted.push(last(&first));
        return Some(vec![first]);
    };
    let within = |stop: Stop| study.arrivals[block(stop.place)].partition_point(|&it| it < stop.inst);
    let before: usize = first.blocks.iter().dropping_back(1).map(|&it| study.arrivals[it].len()).sum();
    let barriers = (before + within(across.stops[0])).checked_sub(within(across.stops[1]))?;
    let usual = first.blocks.iter().copied().tuple_windows().collect();
    let mut second =
        route(lead(study, layout, other, *across.places.first()?, Some(barriers), [&usual, avoided])?, &across.places);
    second.wanted.push(last(&second));
    Some(vec![first, second])
}

impl Witnesses {
    pub fn new(effort: Effort) -> Witnesses {
        Witnesses { effort, ..Witnesses::default() }
    }

    /// Seeks a witness at each instruction that has conflicts, for the youngest operations first.
    pub fn judge_all(&mut self, rules: &Rules, study: &Study, layout: &Layout, all: &mut [Conflict]) -> Vec<Judgement> {
        all.sort_by_key(|it| (it.rule, it.consumer, it.track.own.age, Reverse(it.producer)));
        let mut judgements = Vec::new();
        for rule in all.chunk_by(|this, next| this.rule == next.rule) {
            let mut budget = if rules.is_error(rule[0].rule) { MOST_ERRORS } else { MOST_WARNINGS };
            for group in rule.chunk_by(|this, next| this.consumer == next.consumer) {
                let mut tries = MOST_TRIES.min(budget);
                for conflict in group {
                    let found =
                        if tries == 0 { Judgement::Untried } else { self.judge(rules, study, layout, conflict) };
                    let gave_up = matches!(found, Judgement::Doubtful(Obstacle::GaveUp, _));
                    budget = if gave_up { budget / 4 } else { budget.saturating_sub(tries.min(1)) };
                    tries = if matches!(found, Judgement::Real(_)) { 0 } else { tries.saturating_sub(1).min(budget) };
                    judgements.push(found);
                }
            }
        }
        judgements
    }

    fn judge(&mut self, rules: &Rules, study: &Study, layout: &Layout, conflict: &Conflict) -> Judgement {
        let workgroup = Workgroup::new(&study.program.function, &study.facts, Ids::Example);
        let (mut avoided, mut contradictory) = (Edges::default(), Vec::new());
        // The shortest ways to a conflict skip all that they can, which two waves often cannot both do.
        for _ in 0..=MOST_DETOURS {
            let Some(routes) = routes(study, layout, conflict, &avoided) else { break };
            let key = (routes.clone(), conflict.overlap.waves);
            let judgement = self.judged.get(&key).cloned().unwrap_or_else(|| self.run(rules, study, &workgroup, &key));
            self.judged.insert(key, judgement.clone());
            let Judgement::Doubtful(Obstacle::Unpaired, blocks) = judgement else { return judgement };
            let edges = routes.iter().flat_map(|it| it.blocks.iter().copied().tuple_windows().take(it.lead));
            avoided.extend(edges.filter(|(from, _): &(usize, usize)| blocks.contains(from)));
            contradictory = blocks;
        }
        Judgement::Doubtful(Obstacle::Unpaired, contradictory)
    }

    /// Sends waves along their routes.
    fn run(&mut self, rules: &Rules, study: &Study, workgroup: &Workgroup, (routes, waves): &Trial) -> Judgement {
        if self.spent >= self.effort.budget() {
            return Judgement::Doubtful(Obstacle::GaveUp, Vec::new());
        }
        let terms = self.terms.get_or_insert_with(|| Terms::of(workgroup));
        let runs = routes.iter().map(|route| Trace::new(&study.program, rules, terms, workgroup, route)).collect_vec();
        let readings = runs.iter().flat_map(|run| &run.readings);
        let touches =
            readings.map(|it| Touch::new(terms, it, &it.values, study.accesses[&it.inst].per_wave)).collect_vec();
        let Some(touches) = touches.iter().collect_array() else { return Judgement::Untried };
        let (mut query, size) = (self.effort.query(terms), lds_size(rules));
        query.are_alike = true;
        let sides = waves.sides(&mut query);
        for (at, (touch, side)) in touches.into_iter().zip(sides).enumerate() {
            query.assert_all(&[&runs[at % runs.len()].facts[..], &[touch.active]].concat(), side);
        }
        let mut branches = Vec::new();
        for (wave, (run, side)) in runs.iter().zip(sides).enumerate() {
            for branch in run.branches.iter().unique_by(|it| it.holds) {
                query.assert_optional(branch.holds, side);
                branches.push((wave, branch.block));
            }
        }
        let judgement = seek(&mut query, workgroup, touches, sides, &branches, size);
        self.spent += query.spent.get();
        judgement
    }
}

/// Asks for a shared byte below `size`. `branches` has the wave and the block of each optional assertion.
fn seek(
    query: &mut Query,
    workgroup: &Workgroup,
    touches: [&Touch; 2],
    sides: [Side; 2],
    branches: &[(usize, usize)],
    size: u64,
) -> Judgement {
    let (terms, [anywhere, inside]) = (query.terms, sharing(query, touches, sides, size));
    let usual_waves = if workgroup.most.is_some() { terms.waves } else { USUAL_WORKGROUP / terms.lanes };
    let usual = query.is_below(sides[0], usual_waves) & query.is_below(sides[1], usual_waves);
    let mut wanted = &inside & usual;
    let is_in_large = || usual_waves < terms.waves && matches!(query.check_with(&inside), Solution::Possible(_));
    let mut model = match query.check_with(&wanted) {
        Solution::Possible(model) => model,
        Solution::Undecided => return Judgement::Doubtful(Obstacle::GaveUp, Vec::new()),
        Solution::Impossible(_) if is_in_large() => {
            return doubtful("in a large workgroup; state its size, as in --fact 'workgroup_size <= 256'");
        }
        Solution::Impossible(core) => {
            let (waves, blocks): (Vec<_>, _) = core.into_iter().map(|at| branches[at]).unzip();
            let of_one_wave = Obstacle::Other("though not on the path that was tried");
            let why = if waves.iter().all_equal() { of_one_wave } else { Obstacle::Unpaired };
            return Judgement::Doubtful(why, blocks);
        }
    };
    // A query is loose about other lanes' bits in a mask. Code that elects a lane counts those below it, and the
    // first lane has none.
    for (touch, side) in touches.into_iter().zip(sides) {
        if query.replay(&model, touch.active, side) != 1 {
            wanted &= query.is_first_lane(side);
            let Solution::Possible(other) = query.check_with(&wanted) else { break };
            model = other;
        }
    }
    let [first, second] = [0, 1].map(|at| {
        let value = |term| query.replay(&model, term, sides[at]);
        let starts = touches[at].addresses.iter().map(|&it| value(it));
        starts.map(|start| start..start + value(touches[at].bytes)).collect_vec()
    });
    let pairs = first.iter().cartesian_product(&second);
    let shared = pairs.map(|(own, other)| own.start.max(other.start)..own.end.min(other.end).min(size));
    let are_active = touches.iter().zip(sides).all(|(touch, side)| query.replay(&model, touch.active, side) == 1);
    let Some(byte) = shared.filter(|it| are_active && !it.is_empty()).map(|it| it.start).next() else {
        return doubtful("as its address or its lanes are not modelled exactly");
    };
    if touches.iter().flat_map(|it| it.extent()).any(|term| terms.is(term, APPROXIMATE)) {
        for (touch, side) in touches.into_iter().zip(sides) {
            touch.extent().for_each(|term| query.pin(&model, term, side));
        }
        if !matches!(query.check_with(&anywhere.not()), Solution::Impossible(_)) {
            return doubtful("as an address depends on a result that is not modelled");
        }
    }
    let [(wave, lane), (other_wave, other_lane)] = sides.map(|side| query.ids(&model, side));
    Judgement::Real(format!(
        "lane {other_lane} of wave {other_wave} touches byte {byte:#x} here, as lane {lane} of wave {wave} does in the pending operation"
    ))
}
