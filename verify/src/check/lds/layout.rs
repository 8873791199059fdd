//! The unfolded function, with the bytes that each access touches at each place.

use super::meeting::Meetings;
use super::overlap::{Overlaps, Touch, TouchId, Waves};
use super::study::{Kind, Study};
use crate::symbolic::{Effort, Limits, Program, Reading, Terms, Unfolding};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use waitless_ir::Rules;
use waitless_ir::semantics::{Ids, Term, Workgroup};

/// The limits to try in turn. The first follow up to eight buffers in rotation.
const LIMITS: [Limits; 2] = [
    Limits { laps: 10, known_laps: 130, width: 24, steps: 400_000, is_lean: false },
    Limits { laps: 2, known_laps: 2, width: 2, steps: 4_000_000, is_lean: false },
];
/// Those for a first look, which follows no loop trip by trip.
const BRIEF: Limits = Limits { laps: 1, known_laps: 1, width: 1, steps: 50_000, is_lean: false };
/// How many back edges are followed exactly between two accesses.
const MOST_CROSSED: usize = 5;

/// An access at a place.
pub struct Access {
    /// Its instruction in the study.
    pub inst: usize,
    pub kind: Kind,
    pub touch: TouchId,
    /// The words that it stores, if the study follows those.
    pub stored: SmallVec<[Term; 4]>,
}

/// A place, and the number of one of its accesses.
#[derive(Clone, Copy)]
pub struct AccessId {
    pub place: usize,
    pub number: usize,
}

/// The back edges between two accesses, each as its place and its number there; none if they are not followed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Trail(pub Option<SmallVec<[(usize, usize); 2]>>);

impl Trail {
    pub fn extended(&self, more: &[(usize, usize)]) -> Trail {
        let fits = self.0.as_ref().filter(|edges| edges.len() + more.len() <= MOST_CROSSED);
        Trail(fits.map(|edges| edges.iter().chain(more).copied().collect()))
    }
}

pub struct Layout {
    pub workgroup: Workgroup,
    pub unfolding: Unfolding,
    /// The accesses of each place, in their order.
    pub accesses: Vec<Vec<Access>>,
    /// The sets of waves that can take the same edges.
    pub classes: Vec<u32>,
    pub meetings: Meetings,
    pub overlaps: Overlaps,
    /// What a touch is in the variables from before a trail.
    moved: FxHashMap<(TouchId, Trail, u32), TouchId>,
}

impl Layout {
    pub fn new(study: &Study, rules: &Rules, remembered: &BTreeSet<usize>) -> Option<Layout> {
        Layout::within(study, rules, remembered, &LIMITS)
    }

    /// A coarser one, at a fraction of the cost.
    pub fn brief(study: &Study, rules: &Rules) -> Option<Layout> {
        Layout::within(study, rules, &BTreeSet::new(), &[BRIEF])
    }

    fn within(study: &Study, rules: &Rules, remembered: &BTreeSet<usize>, limits: &[Limits]) -> Option<Layout> {
        let program = &study.program;
        let unfold = |ids| {
            let workgroup = Workgroup::new(&program.function, &study.facts, ids);
            limits.iter().find_map(|&limits| {
                let mut terms = Terms::of(&workgroup);
                let unfolding = Unfolding::new(program, rules, &mut terms, &workgroup, remembered, limits)?;
                Some((workgroup.clone(), terms, unfolding))
            })
        };
        let is_linear = |(_, terms, unfolding): &(Workgroup, Terms, Unfolding)| {
            let mut read =
                unfolding.places.iter().flat_map(|it| &it.readings).flat_map(|it| it.values.iter().chain([&it.active]));
            !unfolding.places.iter().any(|it| it.uses_free_id) && !read.any(|&term| terms.uses_free_id(term))
        };
        let (workgroup, terms, unfolding) =
            Some(unfold(Ids::Linear)?).filter(is_linear).or_else(|| unfold(Ids::Whole))?;
        let mut classes = vec![u32::MAX >> (32 - terms.waves)];
        for waves in unfolding.places.iter().flat_map(|it| &it.edges).map(|it| it.waves).unique() {
            classes = classes.iter().flat_map(|class| [class & waves, class & !waves]).filter(|&it| it != 0).collect();
        }
        let mut overlaps = Overlaps::new(terms, unfolding.premises.clone(), rules);
        let mut access = |reading: &Reading| {
            let (inst, kind) = (reading.inst, study.accesses[&reading.inst]);
            let (extent, stored) = reading.values.split_at(reading.values.len() - kind.stored_words);
            let touch = Touch::new(&mut overlaps.terms, reading, extent, kind.per_wave);
            Access { inst, kind, touch: overlaps.add(touch), stored: stored.into() }
        };
        let accesses = unfolding.places.iter().map(|place| place.readings.iter().map(&mut access).collect()).collect();
        let meetings = Meetings::new(study, rules, &unfolding, &classes);
        Some(Layout { workgroup, unfolding, accesses, classes, meetings, overlaps, moved: FxHashMap::default() })
    }

    pub fn access(&self, AccessId { place, number }: AccessId) -> &Access {
        &self.accesses[place][number]
    }

    /// Whether a touch depends on a variable that gets a new value on each trip round some loop.
    pub fn moves(&self, program: &Program, touch: TouchId) -> bool {
        let touch = self.overlaps.touch(touch);
        let terms = touch.extent().chain([touch.active]);
        terms.flat_map(|term| self.overlaps.terms.vars(term)).any(|var| !program.loops_around(var).is_empty())
    }

    /// Whether `second` may overlap `first`, which ran before it, with a trail between them.
    pub fn may_overlap(
        &mut self,
        program: &Program,
        [first, second]: [TouchId; 2],
        trail: &Trail,
        waves: Waves,
        effort: Effort,
    ) -> bool {
        if let Some(answer) = self.overlaps.without_solver(first, second, waves) {
            return answer;
        }
        let second = self.before(program, second, trail, 0);
        self.overlaps.with_solver(first, second, waves, effort)
    }

    /// A touch from after a trail, in the variables from before it. Each `side` gets variables of its own for what the
    /// trail does not explain.
    pub fn before(&mut self, program: &Program, touch: TouchId, trail: &Trail, side: u32) -> TouchId {
        let key = (touch, trail.clone(), side);
        self.moved.get(&key).copied().unwrap_or_else(|| {
            let touch = self.overlaps.touch(touch).clone();
            let moved = touch.map(|term| before(program, &self.unfolding, &mut self.overlaps.terms, trail, term, side));
            *self.moved.entry(key).or_insert(self.overlaps.add(moved))
        })
    }

    /// Whether two instructions may overlap in one wave, at any two times.
    pub fn may_ever_overlap(&mut self, program: &Program, first: usize, second: usize) -> bool {
        let is_impossible = self.unfolding.impossible.is_some();
        let touches = |inst| {
            self.accesses.iter().flatten().filter(|it| it.inst == inst).map(|it| it.touch).unique().collect_vec()
        };
        let mut pairs = touches(first).into_iter().cartesian_product(touches(second));
        let overlap =
            |pair: (_, _)| self.may_overlap(program, pair.into(), &Trail(None), Waves::One(u32::MAX), Effort::Full);
        is_impossible || pairs.any(overlap)
    }
}

/// A term from after a trail, in the variables from before it.
fn before(program: &Program, unfolding: &Unfolding, terms: &mut Terms, trail: &Trail, term: Term, side: u32) -> Term {
    let Some(edges) = &trail.0 else {
        return terms.renewed(term, u32::MAX - side, |var| !program.loops_around(var).is_empty());
    };
    let back = |term, (instance, &(place, edge)): (usize, &(usize, usize))| {
        unfolding.before(
            program,
            terms,
            &unfolding.places[place].edges[edge],
            term,
            1 + side * MOST_CROSSED as u32 + instance as u32,
        )
    };
    edges.iter().rev().enumerate().fold(term, back)
}
