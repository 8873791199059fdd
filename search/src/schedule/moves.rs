//! The steps that are safe in a scheduling state, and the states that they lead to.

use crate::analysis::pending::weakest;
use crate::rewrite::Rewrite;
use crate::schedule::matches::Strike;
use crate::schedule::piece::{Filler, Piece};
use crate::schedule::region::Region;
use crate::schedule::set::Set;
use crate::schedule::state::{Awaited, State, Step};
use itertools::Itertools;
use smallvec::SmallVec;
use waitless_ir::spec::{Counts, FOREVER, Repair};
use waitless_verify::Track;
use waitless_verify::check::machine::Effect;

/// How many more needed events than it must a wait may complete. Each makes the schedule lean harder on the model.
const MOST_COMBINED: usize = 2;
/// How many waits and pads may stand before one unit.
const MOST_FILLERS: u8 = 5;

/// A step that is safe in some state, and the state after it.
pub(crate) struct Move {
    pub step: Step,
    pub next: State,
}

impl Region<'_> {
    /// The units that can come next.
    pub fn ready(&self, state: &State) -> Set {
        match state.promised {
            Some(unit) => Set::from_iter([unit]),
            None => self.left(state).iter().filter(|&unit| self.nodes[unit].after.within(&state.issued)).collect(),
        }
    }

    /// The units that have yet to issue.
    pub fn left(&self, state: &State) -> Set {
        self.all - state.issued
    }

    /// The pending events that a unit needs, but for those that it waits for by itself.
    pub fn due<'s>(&'s self, state: &'s State, unit: usize) -> impl Iterator<Item = Track> + 's {
        let node = &self.nodes[unit];
        let outlasts_own_waits = move |&Awaited { token, track }: &Awaited| {
            let (user, reading) = (self.first_users.get(&(token, unit)).copied(), self.tokens[token].reading);
            let (before, from) = node.pieces.split_at(node.pieces.iter().take_while(|it| it.index != user).count());
            let left = before.iter().try_fold(track, |track, piece| track.after(&piece.effects[reading], self.rules));
            left.is_some_and(|track| from.first().is_none_or(|piece| track.survives(&piece.effects[0], self.rules)))
        };
        let needed = state.pending.iter().filter(move |it| self.tokens[it.token].users.has(unit));
        needed.filter(move |it| !node.waits || outlasts_own_waits(it)).map(|it| it.track)
    }

    /// Runs instructions on a state, and returns the sequences that they come too early for.
    fn run(&self, state: &mut State, pieces: &[Piece]) -> SmallVec<[Strike; 2]> {
        let mut strikes = SmallVec::new();
        for piece in pieces {
            self.matches.step(&mut state.matches, piece, self.meaning(piece), &mut strikes);
            if piece.effects[0].is_idle() {
                continue;
            }
            state.pending.retain(|Awaited { token, track }| {
                let token = &self.tokens[*token];
                let next = track.after(&piece.effects[token.reading], self.rules);
                let next = next.filter(|it| !it.is_saturated(self.rules) || self.needs.is_access(token.holder));
                next.map(|next| *track = next).is_some()
            });
            state.disordered = [0, 1].map(|reading| piece.effects[reading].disordered_after(state.disordered[reading]));
            for &token in &piece.raises {
                let track = self.needs.reborn(self.tokens[token].holder, piece.effects.each_ref(), state.disordered);
                state.pending.insert(state.pending.partition_point(|it| it.token < token), Awaited { token, track });
            }
        }
        state.pending.retain(|it| !self.tokens[it.token].users.within(&state.issued));
        self.matches.settle(&mut state.matches, &state.issued);
        strikes
    }

    fn fill(&self, state: &State, rewrite: Rewrite, unit: usize, filler: Filler) -> Option<Move> {
        let filler = self.fillers.id(filler, self.needs.context);
        let mut next = State { promised: Some(unit), fillers: state.fillers + 1, ..state.clone() };
        // A filler may itself be the consumer of a rule that asks for something else first.
        let is_safe = self.run(&mut next, &self.fillers.pieces(filler)).is_empty();
        let step = Step { rewrite, unit, filler: Some(filler) };
        (is_safe && next.fillers <= MOST_FILLERS).then_some(Move { step, next })
    }

    /// The stronger waits that take no more instructions than `counts` and complete a few more needed events.
    fn combinations(&self, state: &State, counts: &Counts) -> Vec<Counts> {
        let id = |counts: &Counts| self.fillers.id(Filler::Wait(counts.clone()), self.needs.context);
        let length = |counts: &Counts| self.fillers.pieces(id(counts)).len();
        let (mut found, mut from) = (vec![counts.clone()], 0);
        for _ in 0..MOST_COMBINED {
            for at in std::mem::replace(&mut from, found.len())..found.len() {
                let effect = Effect { waits: found[at].clone(), ..Effect::default() };
                let left = state.pending.iter().filter(|it| it.track.survives(&effect, self.rules));
                let mut next: SmallVec<[_; 8]> = left.map(|it| it.track.own.weakest_wait(self.rules)).collect();
                next.sort_unstable_by_key(|&(counter, count)| (counter, u8::MAX - count));
                next.dedup_by_key(|&mut (counter, _)| counter);
                for wait @ (counter, _) in next {
                    let others = effect.waits.iter().copied().filter(|&(other, _)| other != counter);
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
        let repairs = || strikes.iter().map(|it| (&self.rules.sequences[it.sequence].repair, it.missing));
        let waits = repairs().filter_map(|(it, _)| if let Repair::Wait(counts) = it { Some(counts) } else { None });
        let counts: Counts = waits.flatten().copied().sorted_unstable().dedup_by(|(a, _), (b, _)| a == b).collect();
        if !counts.is_empty() {
            return Some(Filler::Wait(counts));
        }
        match repairs().max_by_key(|&(repair, missing)| (!matches!(repair, Repair::Nops), missing))? {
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
        let flights = || self.nodes[unit].flights();
        let is_caught = |track: &Track| {
            let (event, queue) = (&self.rules.events[track.own.event], self.queues[track.own.event]);
            event.is_access
                && flights().any(|it| it.counter == event.counter && (it.queue != queue || track.own.age.is_none()))
        };
        let waits = state.pending.iter().map(|it| it.track).filter(is_caught).map(|it| it.own.weakest_wait(self.rules));
        waits.max_by_key(|&(_, count)| count).map(|wait| Counts::from_slice(&[wait]))
    }

    /// Adds a wait, and the stronger ones that may be combined with it.
    fn add_waits(&self, state: &State, unit: usize, rewrite: Rewrite, counts: Counts, moves: &mut Vec<Move>) {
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
            return self.add_waits(state, unit, Rewrite::Await, counts, moves);
        }
        if state.promised.is_none()
            && self.nodes[unit].is_access
            && let Some(counts) = self.early(state, unit)
        {
            self.add_waits(state, unit, Rewrite::AwaitEarly, counts, moves);
        }
        let mut next = State { promised: None, fillers: 0, ..state.clone() };
        next.issued.insert(unit);
        let strikes = self.run(&mut next, &self.nodes[unit].pieces);
        moves.extend(match strikes.is_empty() {
            true => Some(Move { step: Step { rewrite: self.issuing(state, unit), unit, filler: None }, next }),
            false => self.mitigation(&strikes).and_then(|filler| self.fill(state, Rewrite::Pad, unit, filler)),
        });
    }
}
