//! Scheduling states, and the steps that lead from one to the next.
//!
//! A state holds all that decides which completions of a schedule are safe: the units that have issued, the events
//! that may be pending and are still needed, and the hazards under way. It holds no time.

use crate::analysis::facts::nop;
use crate::analysis::pending::weakest;
use crate::rewrite::Rewrite;
use crate::schedule::matches::{Live, Strike};
use crate::schedule::region::{Piece, Region};
use crate::schedule::set::Set;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use waitless_ir::spec::{CounterId, Counts, FOREVER, IdSet, Repair};
use waitless_ir::{Class, Inst};
use waitless_verify::Track;
use waitless_verify::check::machine::Effect;

/// How many more needed events than it must a wait may complete. Each makes the schedule lean harder on the model.
pub(crate) const MOST_COMBINED: usize = 2;
/// How many waits and pads may stand before one unit.
const MOST_FILLERS: u8 = 5;

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct State {
    pub issued: Set,
    /// The tokens that may be pending, in the order of their numbers.
    pub pending: SmallVec<[(u16, Track); 8]>,
    pub disordered: [IdSet<CounterId>; 2],
    pub matches: SmallVec<[Live; 8]>,
    /// The unit that the last fillers were for, which must come next, and how many there were.
    pub promised: Option<(u8, u8)>,
}

impl Clone for State {
    fn clone(&self) -> State {
        State { pending: SmallVec::from_slice(&self.pending), matches: SmallVec::from_slice(&self.matches), ..*self }
    }
}

/// What a schedule does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Step {
    /// It issues a unit.
    Unit(u8),
    /// It issues one of the region's [`Fillers`].
    Filler(u16),
}

/// A step that is safe in some state.
pub(crate) struct Move {
    pub rewrite: Rewrite,
    /// The unit that it is, or is for.
    pub unit: u8,
    pub step: Step,
    pub next: State,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Filler {
    Wait(Counts),
    Nops(u8),
    Pad(String, u8),
}

/// The waits and pads that the search has used in a region.
pub(crate) struct Fillers {
    numbers: RefCell<FxHashMap<Filler, u16>>,
    pieces: RefCell<Vec<Rc<[Piece]>>>,
    next_id: Cell<u16>,
}

impl Fillers {
    pub fn new(first_id: u16) -> Fillers {
        Fillers { numbers: RefCell::default(), pieces: RefCell::default(), next_id: Cell::new(first_id) }
    }

    pub fn pieces(&self, filler: u16) -> Rc<[Piece]> {
        self.pieces.borrow()[usize::from(filler)].clone()
    }
}

impl Region<'_> {
    fn filler(&self, filler: Filler) -> u16 {
        *self.fillers.numbers.borrow_mut().entry(filler).or_insert_with_key(|filler| {
            let insts = match filler {
                Filler::Wait(counts) => self.rules.wait_insts(counts),
                Filler::Pad(text, count) => {
                    Inst::parse(text, self.rules).into_iter().cycle().take((*count).into()).collect()
                }
                Filler::Nops(count) => {
                    let longest = self.rules.meaning(&nop(1)).value(Class::LongestNop).max(1);
                    let left = (1..=i64::from(*count)).rev().step_by(longest as usize);
                    left.map(|left| nop(left.min(longest))).collect()
                }
            };
            let piece = |inst: Inst| Piece {
                id: self.fillers.next_id.replace(self.fillers.next_id.get().wrapping_add(1)),
                index: None,
                effects: [0, 1].map(|_| Effect::of(self.rules.meaning(&inst))),
                timing: self.needs.context.timer.time(&inst),
                raises: SmallVec::new(),
                inst,
            };
            let mut pieces = self.fillers.pieces.borrow_mut();
            pieces.push(insts.into_iter().map(piece).collect());
            (pieces.len() - 1) as u16
        })
    }

    /// The units that can come next.
    pub fn ready(&self, state: &State) -> Set {
        match state.promised {
            Some((unit, _)) => Set::from_iter([unit.into()]),
            None => self.left(state).iter().filter(|&unit| self.nodes[unit].after.within(&state.issued)).collect(),
        }
    }

    /// The units that have yet to issue.
    pub fn left(&self, state: &State) -> Set {
        self.all - state.issued
    }

    /// The pending events that a unit needs, but for those that it waits for by itself.
    pub fn due<'s>(&'s self, state: &'s State, unit: usize) -> impl Iterator<Item = Track> + 's {
        let is_due = move |&&(token, track): &&(u16, Track)| {
            let (node, reading) = (&self.nodes[unit], self.tokens[usize::from(token)].reading);
            self.tokens[usize::from(token)].users.has(unit)
                && (!node.waits || {
                    let user = self.first_users.get(&(token, unit)).copied();
                    let (before, from) =
                        node.pieces.split_at(node.pieces.iter().take_while(|it| it.index != user).count());
                    let left =
                        before.iter().try_fold(track, |track, piece| track.after(&piece.effects[reading], self.rules));
                    left.is_some_and(|track| {
                        from.first().is_none_or(|piece| track.survives(&piece.effects[0], self.rules))
                    })
                })
        };
        state.pending.iter().filter(is_due).map(|it| it.1)
    }

    /// Runs instructions on a state, and returns the sequences that they come too early for.
    fn run(&self, state: &mut State, pieces: &[Piece]) -> SmallVec<[Strike; 2]> {
        let mut strikes = SmallVec::new();
        for piece in pieces {
            self.matches.step(&mut state.matches, piece, self.meaning(piece), &mut strikes);
            if piece.effects[0].is_idle() {
                continue;
            }
            state.pending.retain(|(token, track)| {
                let token = &self.tokens[usize::from(*token)];
                let is_access = || self.needs.is_access(token.holder);
                let next = track
                    .after(&piece.effects[token.reading], self.rules)
                    .filter(|it| !it.is_saturated(self.rules) || is_access());
                next.map(|next| *track = next).is_some()
            });
            state.disordered = [0, 1].map(|reading| piece.effects[reading].disordered_after(state.disordered[reading]));
            for &token in &piece.raises {
                let holder = self.tokens[usize::from(token)].holder;
                let born = (token, self.needs.reborn(holder, piece.effects.each_ref(), state.disordered));
                state.pending.insert(state.pending.partition_point(|it| it.0 < token), born);
            }
        }
        state.pending.retain(|it| !self.tokens[usize::from(it.0)].users.within(&state.issued));
        self.matches.settle(&mut state.matches, &state.issued);
        strikes
    }

    fn fill(&self, state: &State, rewrite: Rewrite, unit: usize, filler: Filler) -> Option<Move> {
        let (number, count) = (self.filler(filler), state.promised.map_or(0, |it| it.1) + 1);
        let mut next = State { promised: Some((unit as u8, count)), ..state.clone() };
        // A filler may itself be the consumer of a rule that asks for something else first.
        let is_safe = self.run(&mut next, &self.fillers.pieces(number)).is_empty();
        (is_safe && count <= MOST_FILLERS).then_some(Move {
            rewrite,
            unit: unit as u8,
            step: Step::Filler(number),
            next,
        })
    }

    /// The stronger waits that take no more instructions than `counts` and complete a few more needed events.
    fn combinations(&self, state: &State, counts: &Counts) -> Vec<Counts> {
        let length = |counts: &Counts| self.fillers.pieces(self.filler(Filler::Wait(counts.clone()))).len();
        let (mut found, mut from) = (vec![counts.clone()], 0);
        for _ in 0..MOST_COMBINED {
            for at in std::mem::replace(&mut from, found.len())..found.len() {
                let effect = Effect { waits: found[at].clone(), ..Effect::default() };
                let left = state.pending.iter().filter(|it| it.1.survives(&effect, self.rules));
                let mut next: SmallVec<[(CounterId, u8); 8]> =
                    left.map(|it| it.1.own.weakest_wait(self.rules)).collect();
                next.sort_unstable_by_key(|&(counter, count)| (counter, u8::MAX - count));
                next.dedup_by_key(|it| it.0);
                for wait in next {
                    let others = effect.waits.iter().copied().filter(|it| it.0 != wait.0);
                    let stronger: Counts = others.chain([wait]).sorted_unstable().collect();
                    if !found.contains(&stronger) && length(&stronger) <= length(counts) {
                        found.push(stronger);
                    }
                }
            }
        }
        found.split_off(1)
    }

    /// What mends the sequences that a unit comes too early for, if waits and nops can.
    fn mitigation(&self, strikes: &[Strike]) -> Option<Filler> {
        let repairs = || strikes.iter().map(|&(at, missing)| (&self.rules.sequences[at].repair, missing));
        let waits = repairs().filter_map(|it| if let Repair::Wait(counts) = it.0 { Some(counts) } else { None });
        let counts: Counts = waits.flatten().copied().sorted_unstable().dedup_by(|a, b| a.0 == b.0).collect();
        if !counts.is_empty() {
            return Some(Filler::Wait(counts));
        }
        match repairs().max_by_key(|it| (!matches!(it.0, Repair::Nops), it.1))? {
            (_, FOREVER) => None,
            (Repair::Nops, missing) => Some(Filler::Nops(missing)),
            (Repair::Pad(text), missing) => Some(Filler::Pad(text.clone(), missing)),
            _ => None,
        }
    }

    /// The rewrite that would issue a unit now.
    pub fn issuing(&self, state: &State, unit: usize) -> Rewrite {
        match (self.left(state).iter().next() == Some(unit), self.nodes[unit].is_access) {
            (true, _) => Rewrite::Issue,
            (false, true) => Rewrite::HoistAccess,
            (false, false) => Rewrite::FillShadow,
        }
    }

    /// The weakest wait for a needed event that would share its counter with a unit's, but not its queue.
    fn early(&self, state: &State, unit: usize) -> Option<Counts> {
        let flights = || self.nodes[unit].pieces.iter().flat_map(|piece| &piece.timing.flights);
        let is_caught = |track: &Track| {
            let (event, queue) = (&self.rules.events[track.own.event], self.queues[usize::from(track.own.event)]);
            event.is_access
                && flights().any(|it| it.counter == event.counter && (it.queue != queue || track.own.age.is_none()))
        };
        let waits = state.pending.iter().map(|it| it.1).filter(is_caught).map(|it| it.own.weakest_wait(self.rules));
        waits.max_by_key(|it| it.1).map(|wait| Counts::from_slice(&[wait]))
    }

    /// Adds a wait, and the stronger ones that may be combined with it.
    fn add_waits(&self, state: &State, unit: usize, (rewrite, counts): (Rewrite, Counts), moves: &mut Vec<Move>) {
        let combines = self.needs.context.settings.allows(Rewrite::CombineWaits);
        let stronger = if combines { self.combinations(state, &counts) } else { Vec::new() };
        let combined = if rewrite == Rewrite::Await { Rewrite::CombineWaits } else { rewrite };
        let waits = std::iter::once((rewrite, counts)).chain(stronger.into_iter().map(|it| (combined, it)));
        moves.extend(waits.filter_map(|(rewrite, counts)| self.fill(state, rewrite, unit, Filler::Wait(counts))));
    }

    /// Adds the steps that bring a ready unit nearer to its issue.
    pub fn moves(&self, state: &State, unit: usize, moves: &mut Vec<Move>) {
        let counts = weakest(self.due(state, unit), self.rules);
        if !counts.is_empty() {
            return self.add_waits(state, unit, (Rewrite::Await, counts), moves);
        }
        if state.promised.is_none()
            && self.nodes[unit].is_access
            && let Some(counts) = self.early(state, unit)
        {
            self.add_waits(state, unit, (Rewrite::AwaitEarly, counts), moves);
        }
        let mut next = State { promised: None, ..state.clone() };
        next.issued.insert(unit);
        let strikes = self.run(&mut next, &self.nodes[unit].pieces);
        moves.extend(match strikes.is_empty() {
            true => {
                Some(Move { rewrite: self.issuing(state, unit), unit: unit as u8, step: Step::Unit(unit as u8), next })
            }
            false => self.mitigation(&strikes).and_then(|filler| self.fill(state, Rewrite::Pad, unit, filler)),
        });
    }
}
