//! Turns the fixed points of the analyses into a certificate.

use crate::certify::{self, Certificate, Fate, Hold, Invariant, Pending, Position};
use crate::check::counters::{Counters, Token};
use crate::check::hazard::{Found, Options};
use crate::check::machine::{Aged, Machine, Track};
use crate::check::sequences::{PartialMatch, Sequences};
use std::collections::BTreeSet;
use std::ops::Range;
use waitless_ir::Block;

/// The most instructions between two invariants. It bounds the size of a query, so that time grows with the code.
const STRETCH: usize = 128;

fn position(aged: Aged) -> Position {
    Position { event: aged.event, younger: aged.age }
}

fn pending(token: &Token) -> Pending {
    Pending { hold: token.subject, position: position(token.track.own), leader: token.track.leader.map(position) }
}

/// The stretches of a block. An empty block has one.
fn stretches(block: &Block) -> impl Iterator<Item = Range<usize>> {
    let Range { start, end } = block.insts;
    (start..end.max(start + 1)).step_by(STRETCH).map(move |start| start..end.min(start + STRETCH))
}

/// All that the analysis of LDS can take from the counters: what each stretch makes of each access that issues in it, and
/// of each that may be pending at its start.
pub(super) fn lds_certificate(machine: &Machine) -> Certificate {
    let Machine { graph, effects, rules, .. } = machine;
    let follow = |track: Option<Track>, stretch: Range<usize>| {
        let step = |track: Track, index: usize| match track.is_pending_at(&effects[index], rules) {
            true => machine.after(track, index).ok_or(index + 1),
            false => Err(index),
        };
        track.ok_or(stretch.start).and_then(|track| stretch.into_iter().try_fold(track, step))
    };
    let fate = |end: Result<Track, usize>| end.map_or_else(Fate::Complete, |track| Fate::Pending(position(track.own)));
    let mut blocks = vec![Vec::new(); machine.function.blocks.len()];
    let flow = |block: usize, before: &BTreeSet<Track>| {
        let (mut tracks, mut disordered) = (before.clone(), machine.disordered[block]);
        let invariant = |stretch: Range<usize>| {
            let mut invariant = Invariant { index: stretch.start, disordered, ..Invariant::default() };
            for track in std::mem::take(&mut tracks) {
                let end = follow(Some(track), stretch.clone());
                let hold = Hold::Lds(fate(end));
                invariant.pending.push(Pending { hold, position: position(track.own), leader: None });
                tracks.extend(end);
            }
            for index in stretch.clone().filter(|&index| machine.meaning(index).lds_access().is_some()) {
                let end = follow(machine.last_access(index), index + 1..stretch.end);
                invariant.accesses.push((index, fate(end)));
                tracks.extend(end);
            }
            disordered = machine.effects[stretch].iter().fold(disordered, |before, it| it.disordered_after(before));
            invariant
        };
        blocks[block] = stretches(&machine.function.blocks[block]).map(invariant).collect();
        tracks
    };
    graph.solve(BTreeSet::new(), flow, |known, more| more.iter().filter(|&&track| known.insert(track)).count() > 0);
    Certificate { blocks }
}

fn partial_match(partial: &PartialMatch) -> certify::PartialMatch {
    let crate::check::sequences::Stage { sequence, step, regs, tuple, second, key, .. } = partial.stage;
    certify::PartialMatch { sequence, step, regs, tuple, second, key, missing: partial.missing() }
}

/// The two analyses of one function, with their states before each block that can run.
pub struct FixedPoint<'a> {
    machine: &'a Machine<'a>,
    counters: Counters<'a>,
    sequences: Sequences<'a>,
    tokens: Vec<Option<Vec<Token>>>,
    matches: Vec<Option<Vec<PartialMatch>>>,
}

impl<'a> FixedPoint<'a> {
    /// Runs the analyses. `found` gets their hazards.
    pub fn new(machine: &'a Machine<'a>, options: &Options, found: &mut Found) -> Self {
        let (counters, sequences) = (Counters::new(machine, options), Sequences::new(machine, options));
        let (tokens, matches) = (counters.solve(machine, found), sequences.solve(machine, found));
        FixedPoint { machine, counters, sequences, tokens, matches }
    }

    /// The invariants at the start of each block, and at cuts within the long ones.
    pub fn certificate(self) -> Certificate {
        let machine = self.machine;
        let states = itertools::izip!(&machine.function.blocks, self.tokens, self.matches, machine.disordered.clone());
        let blocks = states.map(|(block, tokens, matches, mut disordered)| {
            let Some((mut tokens, mut matches)) = tokens.zip(matches) else { return Vec::new() };
            let invariant = |stretch: Range<usize>| {
                let mut invariant = Invariant { index: stretch.start, disordered, ..Invariant::default() };
                invariant.pending.extend(tokens.iter().map(pending));
                invariant.matches.extend(matches.iter().map(partial_match));
                for index in stretch.clone().take_while(|_| stretch.end < block.insts.end) {
                    let (meaning, effect) = (machine.meaning(index), &machine.effects[index]);
                    self.counters.step(&mut tokens, index, meaning, effect, |token, it| self.counters.stays(token, it));
                    self.sequences.step(&mut matches, index, meaning, |partial, it| self.sequences.stays(partial, &it));
                    disordered = effect.disordered_after(disordered);
                }
                invariant
            };
            stretches(block).map(invariant).collect()
        });
        Certificate { blocks: blocks.collect() }
    }
}
