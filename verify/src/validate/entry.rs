//! The registers at the start of a region, and the bounds on the active lanes that hold there.

use super::depth::Depth;
use super::execute::Executor;
use super::narrowing::Code;
use super::regions::Regions;
use super::state::Bound;
use itertools::Itertools;
use waitless_ir::semantics::{Builder, Op, Place, Registers, Term};
use waitless_ir::{Function, Loop, Reg, Value};

impl Executor<'_, '_> {
    /// The active lanes, as a bound on later ones.
    fn bound(&mut self) -> Bound {
        let words = self.read(self.lanes_of(Reg::EXEC), None);
        Bound { mask: words.get(1).map_or(words[0], |&high| self.arena.join(words[0], high)), active: self.active() }
    }

    /// Makes the form of EXEC show that it lies within a bound, which has been proved.
    pub fn narrow(&mut self, bound: Bound) {
        let own = self.bound();
        if !self.arena.terms.implies(own.active, bound.active) {
            let mask = self.arena.binary(Op::And, own.mask, bound.mask);
            let words = if self.arena.lanes() > 32 { self.arena.split(mask) } else { [mask; 2] };
            self.lanes_of(Reg::EXEC).places().zip(words).for_each(|(place, word)| self.state.set(place, word));
        }
    }

    fn only_narrows(&self, regions: &Regions, among: &[usize], zeros: impl Iterator<Item = u16>) -> bool {
        let code = Code { function: self.state.function, regions, side: self.state.side as usize, among };
        self.arena.depth > Depth::Names && code.only_narrows(zeros, self.rules)
    }

    /// Starts the function, and notes its lanes if it never has others.
    pub fn launch(&mut self, regions: &Regions) {
        self.state.launched = self.only_narrows(regions, &regions.graph.order, [].into_iter()).then(|| self.bound());
    }

    /// The lanes with which a loop is entered, if it has no others on any trip.
    fn bound_of(&mut self, regions: &Regions, cycle: &Loop) -> Option<Bound> {
        let rows = self.state.incoming(regions, cycle.header);
        let everywhere = |slot: usize| rows.iter().map(|(_, row)| row[slot]).all_equal_value().ok();
        let has_one_mask =
            Value::Reg(Reg::EXEC).places().all(|it| self.state.layout.slot(it).and_then(everywhere).is_some());
        let is_zero = |&word: &u16| {
            self.state
                .layout
                .slot(Place::Physical(word))
                .and_then(everywhere)
                .is_some_and(|it| self.arena.value(it) == Some(0))
        };
        let among = cycle.nodes.iter().copied().sorted_by_key(|&it| it != cycle.header).collect_vec();
        let holds = cycle.is_natural
            && has_one_mask
            && self.only_narrows(regions, &among, Reg::SCALARS.word_range().filter(is_zero));
        holds.then(|| self.bound())
    }

    /// Starts a region. Returns the lanes in which the values that join there are followed apart from the others.
    pub fn enter(&mut self, regions: &Regions, region: usize, functions: [&Function; 2]) -> Option<Term> {
        let cycle = regions.headed_by(region);
        // Where one program has other registers than the other, a phi that it does not need has no partner.
        let sides = if self.arena.depth == Depth::Names { vec![0, 1] } else { vec![self.state.side as usize] };
        let varying = cycle.map(|it| {
            let among = if it.is_natural { &it.nodes } else { &regions.graph.order };
            self.state.layout.written(functions, regions, self.rules, among, &sides)
        });
        let differing = self.state.enter(regions, region, varying.as_deref());
        let is_exec = |&slot: &usize| Value::Reg(Reg::EXEC).places().contains(&self.state.layout.places[slot]);
        let bound = match differing.iter().any(is_exec) {
            false => Some(self.bound()),
            true => cycle.and_then(|it| self.bound_of(regions, it)).or(self.state.launched),
        };
        for slot in differing {
            let is_varying = varying.as_ref().is_some_and(|it| it[slot]);
            self.state.join(regions, region, slot, is_varying, bound.map(|it| it.active), self.arena);
        }
        bound.into_iter().chain(self.state.launched).for_each(|bound| self.narrow(bound));
        bound.map(|it| it.active)
    }
}
