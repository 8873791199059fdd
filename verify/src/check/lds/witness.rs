//! Seeks a run in which a conflict is real.
//!
//! Each wave's path from the entry is followed exactly, and z3 looks for inputs, waves and lanes with which every
//! branch goes that way and the two accesses share a byte. The model is then replayed without z3. If the addresses use
//! results that are not modelled, the byte must be shared whatever those are.

use super::flight::Conflict;
use super::layout::Layout;
use super::meeting::Stop;
use super::overlap::{Touch, Waves, lds_size, sharing};
use super::study::Study;
use crate::symbolic::{APPROXIMATE, Effort, Query, Run, Side, Solution, Terms};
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

pub const GAVE_UP: &str = "and z3 gave up";
const UNPAIRED: &str = "and it is not known at which barriers the waves meet";

#[derive(Clone)]
pub enum Judgement {
    /// It happens, as this note about the second access says.
    Real(String),
    /// No run is found, for this reason. Remembering the branches of these blocks may rule it out.
    Doubtful(&'static str, Vec<usize>),
    Untried,
}

impl Judgement {
    pub fn refuting_branches(&self) -> Vec<usize> {
        if let Judgement::Doubtful(_, blocks) = self { blocks.clone() } else { Vec::new() }
    }
}

/// A path of blocks from the entry, and the accesses on it, each with its block's place in the path.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Route {
    blocks: Vec<usize>,
    /// How many blocks only lead up to the conflict.
    lead: usize,
    accesses: Vec<(usize, usize)>,
}

#[derive(Default)]
pub struct Witnesses {
    terms: Option<Terms>,
    judged: FxHashMap<(Vec<Route>, Waves), Judgement>,
    /// How hard z3 tries, and the work that it has spent.
    work: (Effort, u64),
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
            let path = std::iter::successors(parent, |it| parents[it]).map(|it: (usize, usize)| it.0).collect_vec();
            return Some(path.into_iter().rev().collect());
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
    let (Waves::One(own @ other) | Waves::Two(own, other)) = conflict.waves;
    let block = |place: usize| layout.unfolding.places[place].block;
    let route = |lead: Vec<usize>, rest: &[usize]| Route {
        blocks: lead.iter().chain(rest).map(|&it| block(it)).collect(),
        lead: lead.len(),
        accesses: Vec::new(),
    };
    let mut first =
        route(lead(study, layout, own, conflict.first.0, None, [&Edges::default(), avoided])?, &conflict.places);
    first.accesses.push((first.lead, layout.access(conflict.first).inst));
    let last = |route: &Route| (route.blocks.len() - 1, layout.access(conflict.second).inst);
    let Some(across) = &conflict.across else {
        first.accesses.push(last(&first));
        return Some(vec![first]);
    };
    let within = |(place, at): Stop| study.arrivals[block(place)].partition_point(|&it| it < at);
    let before: usize = first.blocks.iter().dropping_back(1).map(|&it| study.arrivals[it].len()).sum();
    let barriers = (before + within(across.stops[0])).checked_sub(within(across.stops[1]))?;
    let usual = first.blocks.iter().copied().tuple_windows().collect();
    let mut second =
        route(lead(study, layout, other, *across.places.first()?, Some(barriers), [&usual, avoided])?, &across.places);
    second.accesses.push(last(&second));
    Some(vec![first, second])
}

impl Witnesses {
    pub fn new(effort: Effort) -> Witnesses {
        Witnesses { work: (effort, 0), ..Witnesses::default() }
    }

    pub fn judge(&mut self, rules: &Rules, study: &Study, layout: &Layout, conflict: &Conflict) -> Judgement {
        let workgroup = Workgroup::new(&study.program.function, &study.facts, Ids::Example);
        let (terms, mut avoided) = (self.terms.get_or_insert_with(|| Terms::of(&workgroup)), Edges::default());
        let mut contradictory = Vec::new();
        // The shortest ways to a conflict skip all that they can, which two waves often cannot both do.
        for _ in 0..=MOST_DETOURS {
            let Some(routes) = routes(study, layout, conflict, &avoided) else { break };
            let judge = |(routes, waves): &(Vec<Route>, Waves)| {
                judge(rules, study, &workgroup, terms, routes, *waves, &mut self.work)
            };
            match self.judged.entry((routes.clone(), conflict.waves)).or_insert_with_key(judge) {
                Judgement::Doubtful(UNPAIRED, blocks) => {
                    let edges = routes.iter().flat_map(|it| it.blocks.iter().copied().tuple_windows().take(it.lead));
                    avoided.extend(edges.filter(|edge: &(usize, usize)| blocks.contains(&edge.0)));
                    contradictory.clone_from(blocks);
                }
                judgement => return judgement.clone(),
            }
        }
        Judgement::Doubtful(UNPAIRED, contradictory)
    }
}

fn judge(
    rules: &Rules,
    study: &Study,
    workgroup: &Workgroup,
    terms: &mut Terms,
    routes: &[Route],
    waves: Waves,
    (effort, spent): &mut (Effort, u64),
) -> Judgement {
    if *spent >= effort.budget() {
        return Judgement::Doubtful(GAVE_UP, Vec::new());
    }
    let runs = routes
        .iter()
        .map(|it| Run::new(&study.program, rules, terms, workgroup, &it.blocks, it.lead, &it.accesses))
        .collect_vec();
    let readings = runs.iter().flat_map(|run| &run.readings);
    let touches = readings.map(|it| Touch::new(terms, it, study.accesses[&it.inst].per_wave)).collect_vec();
    let Some(touches) = touches.iter().collect_array() else { return Judgement::Untried };
    let (mut query, size) = (effort.query(terms), lds_size(rules));
    query.are_alike = true;
    let sides = waves.sides(&mut query);
    for (at, (touch, side)) in touches.into_iter().zip(sides).enumerate() {
        query.assert_all(&[&runs[at % runs.len()].facts[..], &[touch.active]].concat(), side);
    }
    let mut branches = Vec::new();
    for (wave, (run, side)) in runs.iter().zip(sides).enumerate() {
        for &(block, condition) in run.conditions.iter().unique_by(|it| it.1) {
            let holds = query.holds(condition, side);
            query.assert_optional(holds);
            branches.push((wave, block));
        }
    }
    let judgement = seek(&mut query, workgroup, touches, sides, &branches, size);
    *spent += query.spent.get();
    judgement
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
    let mut model = match query.check_with(&wanted) {
        Solution::Possible(model) => model,
        Solution::Undecided => return Judgement::Doubtful(GAVE_UP, Vec::new()),
        Solution::Impossible(_)
            if usual_waves < terms.waves && matches!(query.check_with(&inside), Solution::Possible(_)) =>
        {
            return Judgement::Doubtful(
                "in a large workgroup; state its size, as in --fact 'workgroup_size <= 256'",
                Vec::new(),
            );
        }
        Solution::Impossible(core) => {
            let is_of_one_wave = core.iter().map(|&at| branches[at].0).all_equal();
            let why = if is_of_one_wave { "though not on the path that was tried" } else { UNPAIRED };
            return Judgement::Doubtful(why, core.into_iter().map(|at| branches[at].1).collect());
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
        touches[at]
            .addresses
            .iter()
            .map(|&it| value(it))
            .map(|start| start..start + value(touches[at].bytes))
            .collect_vec()
    });
    let shared = first
        .iter()
        .cartesian_product(&second)
        .map(|(own, other)| own.start.max(other.start)..own.end.min(other.end).min(size));
    let are_active = touches.iter().zip(sides).all(|(touch, side)| query.replay(&model, touch.active, side) == 1);
    let Some(byte) = shared.filter(|it| are_active && !it.is_empty()).map(|it| it.start).next() else {
        return Judgement::Doubtful("as its address or its lanes are not modelled exactly", Vec::new());
    };
    if touches.iter().flat_map(|it| it.extent()).any(|term| terms.is(term, APPROXIMATE)) {
        touches
            .into_iter()
            .zip(sides)
            .for_each(|(touch, side)| touch.extent().for_each(|term| query.pin(&model, term, side)));
        if !matches!(query.check_with(&anywhere.not()), Solution::Impossible(_)) {
            return Judgement::Doubtful("as an address depends on a result that is not modelled", Vec::new());
        }
    }
    let [(wave, lane), (other_wave, other_lane)] = sides.map(|side| query.ids(&model, side));
    Judgement::Real(format!(
        "lane {other_lane} of wave {other_wave} touches byte {byte:#x} here, as lane {lane} of wave {wave} does in the pending operation"
    ))
}
