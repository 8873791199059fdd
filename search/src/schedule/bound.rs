//! Lower bounds on a region's score, for any order that keeps its dependences.
//!
//! A unit's *tail* is the least time from its start to the end. It is at least each path of latencies from it, and
//! at least the time to issue all that must follow it, longest tail first, which is the best order if nothing stalls
//! (Jackson's rule). Of the waits, only those count that no order can save: one for each access in a chain in which
//! each needs the one before.

use crate::cost::timeline::{Cycles, Flight, Timeline};
use crate::schedule::region::{Node, Region, Token};
use crate::schedule::set::Set;
use crate::schedule::state::State;
use crate::schedule::{matches::Partial, piece::TokenId};
use index_vec::IndexVec;
use std::cmp::Reverse;
use waitless_ir::spec::{EventId, FOREVER, Repair};

/// What [`Bounds::rests`] gives.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rests {
    /// The least time that some units take from now, and from when each execution unit is free.
    least: [Cycles; 3],
    /// The time to issue them, and to issue the waits that must stand among them.
    issue: Cycles,
    waits: Cycles,
}

pub(crate) struct Bounds {
    issues: Vec<Cycles>,
    /// The execution unit that each unit of one instruction occupies, or 0, and for how long.
    occupied: Vec<(u8, Cycles)>,
    pub tails: Vec<Cycles>,
    /// The least time of the region, as what its loads bring from a cold cache is needed in it.
    pub cold: Cycles,
    /// The units whose tail is known, those with the longest wait after their issue first.
    order: Vec<usize>,
    /// For each token, the least time from its end to the region's.
    token_tails: IndexVec<TokenId, Cycles>,
    /// The least time that waits take to issue after each unit, and from each token's own wait on.
    waits: Vec<Cycles>,
    token_waits: IndexVec<TokenId, Cycles>,
}

impl Bounds {
    /// With `in_context`, what the region owes the code after it counts too.
    pub fn new(region: &Region, in_context: bool) -> Bounds {
        let (nodes, count) = (&region.nodes, region.nodes.len());
        let issues: Vec<Cycles> = nodes.iter().map(|node| node.pieces.iter().map(|it| it.timing.issue).sum()).collect();
        let busy =
            |node: &Node| if let [piece] = &node.pieces[..] { (piece.timing.unit, piece.timing.busy) } else { (0, 0) };
        let mut later = vec![Set::default(); count];
        for at in (0..count).rev() {
            let mut own = later[at];
            own.insert(at);
            let before = if in_context { nodes[at].after } else { nodes[at].depends };
            before.iter().for_each(|earlier| later[earlier] |= own);
        }
        let closure = |units: Set| units.iter().fold(units, |all, unit| all | later[unit]);
        let users = |token: &Token| if in_context { token.users } else { token.true_users };
        let occupied = nodes.iter().map(busy).collect();
        let (waits, token_waits) = chained_waits(region, &later, in_context);
        let (tails, order, token_tails) = (vec![0; count], Vec::new(), IndexVec::new());
        let mut bounds = Bounds { issues, occupied, tails, cold: 0, order, token_tails, waits, token_waits };
        let length = |it: &Flight| it.latency + it.transfer;
        let drains = nodes[count - 1].pieces.first().is_some_and(|it| it.timing.drains_all);
        for at in (0..count).rev() {
            let until =
                |event: EventId| nodes[at].flights().filter(|it| it.event == event).map(length).min().unwrap_or(0);
            let following = later[at].iter().map(|unit| bounds.issues[unit]).sum::<Cycles>() + bounds.waits[at];
            let mut tail = bounds.issues[at] + bounds.rest(later[at]).max(following);
            // A unit that waits by itself, or one of several instructions, can start before what it needs is there.
            let is_simple = |unit: &usize| nodes[*unit].pieces.len() <= 1;
            let counts = |token: &&Token| in_context || region.needs.is_access(token.holder);
            for token in region.tokens.iter().filter(|token| token.raiser == Some(at)).filter(counts) {
                // What ends a mere hold on registers does not stall for it.
                let stalls =
                    |unit: &usize| !nodes[*unit].waits || is_simple(unit) && region.needs.is_access(token.holder);
                let waiting = closure(users(token).iter().filter(stalls).collect());
                if !waiting.is_empty() {
                    let (event, rest) = (region.needs.holders[token.holder].event, bounds.rest(waiting));
                    tail = tail.max(until(event) + rest);
                    let warm = nodes[at].flights().filter(|it| it.event == event).map(|it| region.entry.warm(it)).min();
                    bounds.cold = bounds.cold.max(warm.unwrap_or(0) + rest);
                }
            }
            for (delay, consumers) in delays(region, at, &later) {
                let consumers: Set = consumers.iter().filter(is_simple).collect();
                tail = tail.max(if consumers.is_empty() { 0 } else { delay + bounds.rest(closure(consumers)) });
            }
            for leftover in region.leftovers.iter().filter(|it| in_context && it.raiser == at) {
                tail = tail.max(until(leftover.event).saturating_sub(leftover.slack));
            }
            if drains && at + 1 < count {
                tail = nodes[at].flights().fold(tail, |tail, it| tail.max(length(it) + bounds.issues[count - 1]));
            }
            bounds.tails[at] = tail;
            let key = |unit: usize| Reverse(bounds.tails[unit] - bounds.issues[unit]);
            let place = bounds.order.partition_point(|&unit| key(unit) < key(at));
            bounds.order.insert(place, at);
        }
        let is_exact = |token: &Token| token.users.iter().all(|unit| !nodes[unit].waits);
        bounds.token_tails =
            region.tokens.iter().map(|it| if is_exact(it) { bounds.rest(closure(users(it))) } else { 0 }).collect();
        bounds
    }

    /// The least time that these units take, if none has started.
    pub fn rest(&self, units: Set) -> Cycles {
        let rests = self.rests(units);
        rests.least.into_iter().fold(rests.issue + rests.waits, Cycles::max)
    }

    pub fn rests(&self, units: Set) -> Rests {
        let (mut issued, mut least, mut waits) = (0, [0; 3], 0);
        // For each execution unit: the work so far, its longest piece, and its shortest tail.
        let mut work = [(0, 0, Cycles::MAX); 3];
        for &unit in self.order.iter().filter(|&&unit| units.has(unit)) {
            least[0] = least[0].max(issued + self.tails[unit]);
            issued += self.issues[unit];
            waits = waits.max(self.waits[unit]);
            if let (kind @ 1.., busy) = self.occupied[unit] {
                let (sum, longest, tail) = &mut work[usize::from(kind)];
                (*sum, *longest, *tail) = (*sum + busy, busy.max(*longest), self.tails[unit].min(*tail));
                least[usize::from(kind)] = least[usize::from(kind)].max(*sum - *longest + *tail);
            }
        }
        Rests { least, issue: issued, waits }
    }

    /// The time that all units take to issue.
    pub fn issue(&self) -> Cycles {
        self.issues.iter().sum()
    }

    /// A bound on the score of every schedule that has reached a state with this timeline, given `rests` of what is left.
    pub fn floor(&self, region: &Region, state: &State, timeline: &Timeline, rests: Rests) -> Cycles {
        let awaited = state.pending.iter().filter(|it| it.track.leader.is_none() && self.token_tails[it.token] > 0);
        let waited = awaited.map(|it| region.end_of(it.track, timeline) + self.token_tails[it.token]);
        let Rests { least, issue, waits } = rests;
        let waits = state.pending.iter().map(|it| self.token_waits[it.token]).fold(waits, Cycles::max);
        let occupied = (1..3).filter(|&kind| least[kind] > 0).map(|kind| timeline.free(kind) + least[kind]);
        waited.chain(occupied).fold(self.cold.max(timeline.now + least[0].max(issue + waits)), Cycles::max)
    }
}

/// The fields `waits` and `token_waits` of [`Bounds`].
fn chained_waits(region: &Region, later: &[Set], in_context: bool) -> (Vec<Cycles>, IndexVec<TokenId, Cycles>) {
    let (needs, count) = (region.needs, region.nodes.len());
    let waiters: Set = (0..count).filter(|&at| region.nodes[at].waits).collect();
    let own = |token: &Token, waits: &[Cycles]| {
        let counter = region.rules.events[needs.holders[token.holder].event].counter;
        let wait = region.rules.wait_insts(&[(counter, 0)]).first().map_or(0, |it| needs.context.timer.time(it).issue);
        // A unit that waits by itself may do the wait's work, unless it has to come after the user.
        let users = token.users.iter().filter(|&user| waiters.within(&later[user]));
        users.filter(|_| in_context && needs.is_access(token.holder)).map(|user| wait + waits[user]).max().unwrap_or(0)
    };
    let mut waits = vec![0; count];
    for at in (0..count).rev() {
        let raised = region.tokens.iter().filter(|it| it.raiser == Some(at)).map(|token| own(token, &waits));
        waits[at] = raised.chain(later[at].iter().map(|unit| waits[unit])).max().unwrap_or(0);
    }
    let token_waits = region.tokens.iter().map(|token| own(token, &waits)).collect();
    (waits, token_waits)
}

/// The later units that cannot start until some time after this one has: for its ALU results, or for wait states.
fn delays(region: &Region, at: usize, later: &[Set]) -> Vec<(Cycles, Set)> {
    let (nodes, mut found) = (&region.nodes, Vec::new());
    for piece in nodes[at].pieces.iter().filter(|it| !it.timing.writes.is_empty()) {
        let readers =
            later[at].iter().filter(|&unit| nodes[unit].pieces.iter().any(|it| piece.timing.feeds(&it.timing)));
        found.push((piece.timing.result, readers.collect()));
    }
    let [piece] = &nodes[at].pieces[..] else { return found };
    for Partial { stage, missing } in region.matches.births(piece, region.meaning(piece)) {
        let roles = region.matches.roles(stage);
        let sequence = &region.rules.sequences[roles.stage.sequence];
        let is_plain =
            sequence.consumer.slack == sequence.consumer.or_is && sequence.steps[0].ends == sequence.consumer.or_is;
        let is_distance =
            is_plain && missing != FOREVER && sequence.steps.len() == 1 && matches!(sequence.repair, Repair::Nops);
        let Some(slot) = region.slot.filter(|_| is_distance && region.matches.is_strict(roles.stage.sequence)) else {
            continue;
        };
        let may_end = |user: usize| {
            roles.enders.iter().any(|it| it != user && it != at && !later[it].has(at) && !later[user].has(it))
        };
        let consumers = (roles.users & later[at]).iter().filter(|&user| !may_end(user));
        found.push((piece.timing.issue + slot * Cycles::from(missing), consumers.collect()));
    }
    found
}
