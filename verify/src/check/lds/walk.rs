//! Walks over the places of a layout, and keeps the back edges that lead to each.

use super::layout::{Layout, Trail};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How many trails of one walk may lead to a place in one state. Nested loops have exponentially many.
const MOST_TRAILS: usize = 16;

/// A walk's visit to a place.
pub struct Visit<S> {
    pub place: usize,
    /// The first instruction of the function that counts.
    pub from: usize,
    pub state: S,
    pub trail: Trail,
    parent: Option<usize>,
}

/// A breadth-first walk over the places that a class of waves can reach.
pub struct Walk<S> {
    class: u32,
    pub visits: Vec<Visit<S>>,
    seen: FxHashMap<(usize, S), SmallVec<[Trail; 1]>>,
}

impl<S: Copy + Eq + std::hash::Hash> Walk<S> {
    pub fn new(class: u32, place: usize, from: usize, state: S, is_followed: bool) -> Self {
        let first = Visit { place, from, state, trail: Trail(is_followed.then(Default::default)), parent: None };
        Walk { class, visits: vec![first], seen: FxHashMap::default() }
    }

    pub fn go_on(&mut self, layout: &Layout, visit: usize, state: S) {
        let place = self.visits[visit].place;
        let edges = layout.unfolding.places[place].edges.iter().enumerate();
        for (number, edge) in edges.filter(|(_, edge)| edge.waves & self.class != 0) {
            let trail = self.visits[visit].trail.extended(edge.bindings.as_ref().map(|_| (place, number)).as_slice());
            let seen = self.seen.entry((edge.to, state)).or_default();
            let trail = if seen.len() < MOST_TRAILS || seen.contains(&trail) { trail } else { Trail(None) };
            if !seen.contains(&trail) {
                seen.push(trail.clone());
                self.visits.push(Visit { place: edge.to, from: 0, state, trail, parent: Some(visit) });
            }
        }
    }

    pub fn places(&self, visit: usize) -> Vec<usize> {
        let mut places: Vec<usize> =
            std::iter::successors(Some(visit), |&it| self.visits[it].parent).map(|it| self.visits[it].place).collect();
        places.reverse();
        places
    }
}
