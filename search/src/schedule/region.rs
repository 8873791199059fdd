//! A region: the units of one block, or of part of a long one, with all that constrains their schedule.
//!
//! A region keeps a contract with the rest of the function. It may assume what the input leaves pending at its start.
//! By its end it has completed every access that the input has, and those that stay pending have as many younger ones
//! behind them as they had. So the counts in all other blocks stay right, whatever happens in this one.

use crate::analysis::facts::nop;
use crate::analysis::pending::{HolderId, Needs, Open};
use crate::analysis::units::{Unit, words};
use crate::cost::Cost;
use crate::cost::timeline::{Cycles, Flight, Timeline};
use crate::schedule::matches::Matches;
use crate::schedule::piece::{Fillers, Piece, TokenId};
use crate::schedule::set::Set;
use crate::schedule::state::{Awaited, State};
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use waitless_ir::spec::EventId;
use waitless_ir::{Exit, Meaning, Reg, Rules, Trait};
use waitless_verify::Track;
use waitless_verify::certify::Hold;
use waitless_verify::check::machine::Effect;
use waitless_verify::check::sequences::{Encounter, PartialMatch, Sequences};

/// How many instructions past a region's end are looked at, to see how soon its pending accesses are needed.
const LOOKAHEAD: usize = 400;

/// A unit of the region.
#[derive(Default)]
pub(crate) struct Node {
    pub pieces: Vec<Piece>,
    /// The units that must come before it.
    pub after: Set,
    /// Those of them that it depends on for itself, and not just for the contract.
    pub depends: Set,
    pub is_access: bool,
    /// Whether one of its instructions waits by itself.
    pub waits: bool,
}

impl Node {
    /// The events that it raises.
    pub fn flights(&self) -> impl Iterator<Item = &Flight> {
        self.pieces.iter().flat_map(|piece| &piece.timing.flights)
    }
}

/// An event that some unit needs to be over. It becomes a count only when a wait is placed for it.
pub(crate) struct Token {
    pub holder: HolderId,
    pub reading: usize,
    /// The unit that raises it; none if it is pending at the start.
    pub raiser: Option<usize>,
    /// The units that need it.
    pub users: Set,
    /// Those of them that need it for themselves, and not just for the contract.
    pub true_users: Set,
}

/// An access that stays pending at the end of the region.
pub(crate) struct Leftover {
    pub raiser: usize,
    pub event: EventId,
    pub age: u8,
    /// How long after the end it can complete without holding anything up.
    pub slack: Cycles,
}

/// Where a region lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub block: usize,
    /// Its units, among those of the block.
    pub units: Range<usize>,
    /// Whether it overlaps two other regions, so that instructions can cross the cut between them.
    pub is_seam: bool,
}

impl Span {
    /// The regions of a block: as few as fit a [`Set`], of equal length, and then one across each cut between them.
    pub fn all(block: usize, units: usize) -> impl Iterator<Item = Span> {
        let count = units.div_ceil(Set::CAPACITY - 1);
        let span = move |half: usize| {
            let units = half * units / (2 * count)..(half + 2) * units / (2 * count);
            Span { block, units, is_seam: half % 2 == 1 }
        };
        (0..count).map(move |at| span(2 * at)).chain((1..count).map(move |at| span(2 * at - 1)))
    }
}

/// What holds before each block of a function.
pub(crate) struct Surroundings<'a> {
    pub needs: &'a Needs<'a>,
    pub cost: &'a Cost,
    sequences: Sequences<'a>,
    open: Vec<Option<Open>>,
    matches: Vec<Option<Vec<PartialMatch>>>,
}

impl<'a> Surroundings<'a> {
    pub fn new(needs: &'a Needs<'a>, cost: &'a Cost) -> Self {
        let sequences = Sequences::new(&needs.machine, needs.context.options);
        let matches = sequences.invariants(&needs.machine);
        Surroundings { needs, cost, sequences, open: needs.as_written(), matches }
    }
}

pub(crate) struct Region<'a> {
    pub needs: &'a Needs<'a>,
    pub rules: &'a Rules,
    pub units: Vec<Unit>,
    /// One for each unit, in the input's order. The last comes after all others.
    pub nodes: Vec<Node>,
    pub tokens: IndexVec<TokenId, Token>,
    /// For a token and a unit that waits by itself: the index of the first instruction that needs the token.
    pub first_users: FxHashMap<(TokenId, usize), usize>,
    pub leftovers: Vec<Leftover>,
    pub matches: Matches<'a>,
    pub fillers: Fillers,
    pub start: State,
    /// The likeliest timeline at its start.
    pub entry: Timeline,
    /// The queue of each event.
    pub queues: IndexVec<EventId, u8>,
    /// All its units.
    pub all: Set,
    /// The least time that one wait state takes.
    pub slot: Option<Cycles>,
}

impl<'a> Region<'a> {
    pub fn new(around: &'a Surroundings<'a>, span: &Span) -> Region<'a> {
        let (needs, block) = (around.needs, span.block);
        let (function, context) = (needs.function, needs.context);
        let mut units = needs.units[block][span.units.clone()].to_vec();
        let (start, end) = (units[0].fillers.start, units[units.len() - 1].insts.end);
        if span.units.end < needs.units[block].len() {
            units.push(Unit { fillers: end..end, insts: end..end, is_fixed: true });
        }
        let mut open = around.open[block].clone().unwrap_or_default();
        let mut matches = around.matches[block].clone().unwrap_or_default();
        let mut entry = around.cost.blocks[block].entry.timeline.clone();
        for index in function.blocks[block].insts.start..start {
            needs.step(&mut open, index, true);
            around.sequences.step(&mut matches, index, needs.machine.meaning(index), |_, _| true);
            entry.run(&context.timer.time(&function.insts[index]));
        }
        entry.rebase();
        let (mut later, mut tolerated) = (matches.clone(), FxHashSet::default());
        for index in start..end {
            around.sequences.step(&mut later, index, needs.machine.meaning(index), |partial, outcome| {
                if matches!(outcome, Encounter::Strikes(..)) && !around.sequences.is_error(partial) {
                    tolerated.insert((partial.stage.sequence, (index - start) as u16));
                }
                true
            });
        }
        let node = |unit: &Unit| {
            let piece = |index: usize| {
                let (inst, effects) = (function.insts[index].clone(), needs.effects(index).map(Effect::clone));
                Piece { index: Some(index), ..Piece::new((index - start) as u16, inst, effects, context) }
            };
            let pieces = unit.insts.clone().map(piece).collect_vec();
            let waits = pieces.iter().any(|it| !it.effects[0].waits.is_empty() || !it.effects[0].ends.is_empty());
            let is_access = unit.insts.clone().any(|it| needs.facts[it].is_access);
            Node { pieces, is_access, waits, ..Node::default() }
        };
        let sites = units.iter().enumerate().flat_map(|(at, unit)| unit.insts.clone().map(move |index| (at, index)));
        let sites = sites.map(|(at, index)| (at, needs.machine.meaning(index))).collect();
        let mut region = Region {
            needs,
            rules: context.rules,
            nodes: units.iter().map(node).collect(),
            all: Set::below(units.len()),
            slot: None,
            units,
            tokens: IndexVec::new(),
            first_users: FxHashMap::default(),
            leftovers: Vec::new(),
            matches: Matches::new(&around.sequences, sites, tolerated),
            fillers: Fillers::new((end - start) as u16),
            start: State { disordered: open.disordered, ..State::default() },
            entry,
            queues: crate::cost::timer::queues(context.rules),
        };
        region.start.matches = matches.iter().map(|partial| region.matches.live(partial)).collect();
        region.matches.settle(&mut region.start.matches, &Set::default());
        let is_last = end == function.blocks[block].insts.end && function.blocks[block].exit == Exit::End;
        region.add_tokens(&open, (!is_last).then(|| continuation(around, block, end)));
        region.add_dependences();
        let issued = region.nodes.iter().flat_map(|node| &node.pieces).filter(|it| !it.inst.is(Trait::Meta));
        region.slot = issued.map(|it| it.timing.issue).chain([context.timer.time(&nop(1)).issue]).min();
        region
    }

    pub fn meaning<'p>(&'p self, piece: &'p Piece) -> Meaning<'p> {
        piece.index.map_or(self.rules.meaning(&piece.inst), |index| self.needs.machine.meaning(index))
    }

    /// The indices of all its instructions in the function.
    pub fn range(&self) -> Range<usize> {
        self.units[0].fillers.start..self.units[self.units.len() - 1].insts.end
    }

    /// Follows an event through the input from unit `first` on. Returns its token, and how it stands at the end.
    fn follow(
        &mut self,
        holder: HolderId,
        mut given: Option<Track>,
        first: usize,
        must_end: bool,
    ) -> (Token, Option<Track>) {
        let (needs, number) = (self.needs, self.tokens.next_idx());
        let mut users = Set::default();
        for (at, unit) in self.units.iter().enumerate().skip(first) {
            for index in unit.fillers.start..unit.insts.end {
                if unit.insts.contains(&index) && !users.has(at) && needs.needs(holder, given, index) {
                    users.insert(at);
                    self.first_users.extend(self.nodes[at].waits.then_some(((number, at), index)));
                }
                given = given.and_then(|track| track.after(needs.effect(holder, index), self.rules));
                // A hold that has a full counter behind it is over, and the checker knows.
                given = given.filter(|it| needs.is_access(holder) || !it.is_saturated(self.rules));
            }
        }
        let true_users = users;
        if must_end && given.is_none() && needs.is_of_access(holder) {
            users.insert(self.nodes.len() - 1);
        }
        (Token { holder, reading: needs.holders[holder].reading, raiser: None, users, true_users }, given)
    }

    fn add_tokens(&mut self, open: &Open, onward: Option<Vec<usize>>) {
        let needs = self.needs;
        for &pending in &open.events {
            let (token, _) = self.follow(pending.holder, pending.given, 0, onward.is_some());
            let is_covered = self.start.pending.iter().any(|&Awaited { token: other, track }| {
                let other = &self.tokens[other];
                other.reading == token.reading && track.covers(pending.placed) && token.users.within(&other.users)
            });
            if !token.users.is_empty() && !is_covered {
                self.start.pending.push(Awaited { token: self.tokens.push(token), track: pending.placed });
            } else {
                self.first_users.retain(|&(token, _), _| token < self.tokens.next_idx());
            }
        }
        let mut last_left: FxHashMap<u8, usize> = FxHashMap::default();
        for at in 0..self.nodes.len() {
            let insts = self.units[at].insts.clone();
            let born = insts.clone().flat_map(|index| needs.born(index).map(move |holder| (index, holder)));
            for (index, holder) in born {
                let born = needs.newborn(holder, needs.effect(holder, index));
                let given = (index + 1..insts.end)
                    .try_fold(born, |track, next| track.after(needs.effect(holder, next), self.rules));
                let must_end = onward.is_some() && at + 1 < self.nodes.len();
                let (token, left) = self.follow(holder, given, at + 1, must_end);
                if !token.users.is_empty() {
                    let token = self.tokens.push(Token { raiser: Some(at), ..token });
                    self.nodes[at].pieces[index - insts.start].raises.push(token);
                }
                let is_counted = needs.is_access(holder) && needs.holders[holder].reading == 0;
                let Some((track, onward)) = left.zip(onward.as_ref()).filter(|_| is_counted) else { continue };
                let (event, age) = (track.own.event, track.own.age.unwrap_or(0));
                let leftover = |slack| Leftover { raiser: at, event, age, slack };
                self.leftovers.extend(self.slack(track, onward).map(leftover));
                if self.rules.events[event].queue.is_some() {
                    let queue = self.queues[event];
                    let raises = |node: &Node| node.flights().any(|it| it.queue == queue);
                    let from = last_left.insert(queue, at).unwrap_or(0);
                    let ahead: Set = (from..at).filter(|&other| raises(&self.nodes[other])).collect();
                    self.nodes[at].after |= ahead;
                }
            }
        }
    }

    /// How long the code that follows runs until it has waited for an event; none if it is not seen to.
    fn slack(&self, mut track: Track, onward: &[usize]) -> Option<Cycles> {
        let mut timeline = Timeline::default();
        onward.iter().find_map(|&index| {
            let timing = self.needs.context.timer.time(&self.needs.function.insts[index]);
            timeline.run(&timing);
            let next = self.needs.machine.after(track, index).filter(|_| !timing.drains_all);
            next.map(|next| track = next).is_none().then_some(timeline.now)
        })
    }

    fn add_dependences(&mut self) {
        let needs = self.needs;
        let count = usize::from(Reg::ALL.word_count());
        let (mut readers, mut writers) = (vec![Set::default(); count], vec![Set::default(); count]);
        let (mut fixed, mut effects) = (Set::default(), Vec::<(usize, usize)>::new());
        for (at, unit) in self.units.iter().enumerate() {
            let mut after = if unit.is_fixed { Set::below(at) } else { fixed };
            let used = needs.function.insts[unit.insts.clone()].iter().flat_map(words);
            for (word, written) in used.map(|(word, written)| (usize::from(word), written)) {
                after |= writers[word] | if written { readers[word] } else { Set::default() };
                if written { &mut writers[word] } else { &mut readers[word] }.insert(at);
            }
            for index in unit.insts.clone() {
                if needs.facts[index].is_access || needs.facts[index].ordered {
                    let kept = effects.iter().filter(|&&(_, earlier)| needs.keep_order(earlier, index));
                    after |= kept.map(|&(unit, _)| unit).collect();
                    effects.push((at, index));
                }
                // An instruction that calls in an ordering obligation must not come to stand after one that owes it.
                for holder in needs.born(index).map(|holder| &needs.holders[holder]) {
                    for &subject in holder.subjects.iter().filter(|it| matches!(it, Hold::Ordering { .. })) {
                        let calls_in = |index: usize| {
                            let meaning = needs.machine.meaning(index);
                            needs.counters.conflict(subject, holder.event, meaning).is_some()
                        };
                        after |= (0..at).filter(|&other| self.units[other].insts.clone().any(calls_in)).collect();
                    }
                }
            }
            after |= self.tokens.iter().filter(|token| token.users.has(at)).filter_map(|token| token.raiser).collect();
            if unit.is_fixed {
                fixed.insert(at);
            }
            self.nodes[at].depends = after & Set::below(at);
            self.nodes[at].after = (self.nodes[at].after | after) & Set::below(at);
        }
    }

    /// When a pending event will have ended.
    pub fn end_of(&self, track: Track, timeline: &Timeline) -> Cycles {
        timeline.end_of(self.queues[track.own.event], track.own.age.unwrap_or(0).into())
    }

    /// What a schedule costs that ends with this timeline: its length, or more if it leaves an access too late.
    pub fn score(&self, end: &Timeline) -> Cycles {
        let late = |it: &Leftover| end.end_of(self.queues[it.event], it.age.into()).saturating_sub(it.slack);
        self.leftovers.iter().map(late).fold(end.now, Cycles::max)
    }

    /// The score of the region as it is written.
    pub fn written_score(&self) -> Cycles {
        let mut timeline = self.entry.clone();
        let insts = &self.needs.function.insts[self.range()];
        insts.iter().for_each(|inst| _ = timeline.run(&self.needs.context.timer.time(inst)));
        self.score(&timeline)
    }
}

/// The instructions that are likeliest to run from index `from` of a block on.
fn continuation(around: &Surroundings, block: usize, from: usize) -> Vec<usize> {
    let blocks = &around.needs.function.blocks;
    let next = |&block: &usize| around.cost.likeliest(&blocks[block].successors);
    let later =
        std::iter::successors(Some(block), next).skip(1).take(LOOKAHEAD).flat_map(|it| blocks[it].insts.clone());
    (from..blocks[block].insts.end).chain(later).take(LOOKAHEAD).collect()
}
