//! The hazard rules, as part of a scheduling state.
//!
//! The checker's own transfer function says what an instruction does to a sequence that is under way. Partial matches do not
//! affect each other, so each answer is remembered for one partial match and one instruction. A partial match that no instruction
//! left in the region can meet is dropped, which lets many orders share a state.

use crate::schedule::piece::Piece;
use crate::schedule::set::Set;
use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::cell::RefCell;
use waitless_ir::Meaning;
use waitless_ir::spec::{FOREVER, SequenceId};
use waitless_verify::check::sequences::{Encounter, PartialMatch, Sequences, Stage};

index_vec::define_index_type! { pub(crate) struct StageId = u16; }

/// A partial match as a state holds it: a stage, and the distance that is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Partial {
    pub stage: StageId,
    pub missing: u8,
}

pub(crate) type Partials = SmallVec<[Partial; 8]>;

/// A sequence whose consumer comes too early, and by how much.
#[derive(Clone, Copy)]
pub(crate) struct Strike {
    pub sequence: SequenceId,
    pub missing: u8,
}

/// What the units of a region are to one stage of a sequence.
#[derive(Clone, Copy)]
pub(crate) struct Roles {
    pub stage: Stage,
    /// Those that are its next step or its consumer.
    pub users: Set,
    /// Those that end it, or take registers out of it.
    pub enders: Set,
}

struct Answer {
    strike: Option<Strike>,
    next: SmallVec<[Partial; 2]>,
}

#[derive(Default)]
struct Known {
    stages: IndexVec<StageId, Roles>,
    numbers: FxHashMap<Stage, StageId>,
    answers: FxHashMap<(Partial, u16), Answer>,
    births: FxHashMap<u16, Partials>,
}

pub(crate) struct Matches<'a> {
    sequences: &'a Sequences<'a>,
    /// The instructions of the region, each with its unit.
    meanings: Vec<(usize, Meaning<'a>)>,
    /// The sequences and pieces of the warnings that the input has already.
    tolerated: FxHashSet<(SequenceId, u16)>,
    known: RefCell<Known>,
}

impl<'a> Matches<'a> {
    pub fn new(
        sequences: &'a Sequences<'a>,
        meanings: Vec<(usize, Meaning<'a>)>,
        tolerated: FxHashSet<(SequenceId, u16)>,
    ) -> Self {
        Matches { sequences, meanings, tolerated, known: RefCell::default() }
    }

    /// A partial match of the checker, as a state holds it.
    pub fn live(&self, partial: &PartialMatch) -> Partial {
        self.number(&mut self.known.borrow_mut(), partial)
    }

    /// Whether the region never breaks a sequence, not even one that only warns.
    pub fn is_strict(&self, sequence: SequenceId) -> bool {
        self.tolerated.iter().all(|&(other, _)| other != sequence)
    }

    pub fn roles(&self, stage: StageId) -> Roles {
        self.known.borrow().stages[stage]
    }

    fn number(&self, known: &mut Known, partial: &PartialMatch) -> Partial {
        let Known { stages, numbers, .. } = known;
        let stage = *numbers.entry(partial.stage).or_insert_with(|| {
            let mut roles = Roles { stage: partial.stage, users: Set::default(), enders: Set::default() };
            let mut probe = Vec::new();
            for &(unit, meaning) in &self.meanings {
                let mut strikes = false;
                probe.clear();
                probe.push(PartialMatch { needs: FOREVER, passed: 0, ..*partial });
                self.sequences.advance(&mut probe, meaning, &mut |_, outcome| {
                    strikes |= matches!(outcome, Encounter::Strikes(..));
                    true
                });
                if strikes || probe.iter().any(|it| it.stage.step > partial.stage.step) {
                    roles.users.insert(unit);
                }
                if probe.iter().all(|it| it.stage != partial.stage) {
                    roles.enders.insert(unit);
                }
            }
            stages.push(roles)
        });
        Partial { stage, missing: partial.missing() }
    }

    fn answer(&self, known: &mut Known, live: Partial, piece: &Piece, meaning: Meaning) -> Answer {
        let stage = known.stages[live.stage].stage;
        let mut matches = vec![PartialMatch { stage, needs: live.missing, passed: 0, origin: None }];
        let (sequence, mut strike) = (stage.sequence, None);
        self.sequences.advance(&mut matches, meaning, &mut |_, outcome| {
            if let Encounter::Strikes(missing, ..) = outcome {
                strike = (!self.tolerated.contains(&(sequence, piece.id))).then_some(Strike { sequence, missing });
            }
            true
        });
        Answer { strike, next: matches.iter().map(|partial| self.number(known, partial)).collect() }
    }

    /// The partial matches that an instruction starts.
    pub fn births(&self, piece: &Piece, meaning: Meaning) -> Partials {
        let known = &mut *self.known.borrow_mut();
        if let Some(births) = known.births.get(&piece.id) {
            return SmallVec::from_slice(births);
        }
        let mut matches = Vec::new();
        self.sequences.step(&mut matches, 0, meaning, |_, _| true);
        let mut births: Partials = matches.iter().map(|partial| self.number(known, partial)).collect();
        births.retain(|it| !known.stages[it.stage].users.is_empty());
        known.births.entry(piece.id).or_insert(births).clone()
    }

    /// Takes partial matches across an instruction, and adds to `strikes` those that it comes too early for.
    pub fn step(&self, live: &mut Partials, piece: &Piece, meaning: Meaning, strikes: &mut SmallVec<[Strike; 2]>) {
        let mut next = self.births(piece, meaning);
        let known = &mut *self.known.borrow_mut();
        for &partial in live.iter() {
            if !known.answers.contains_key(&(partial, piece.id)) {
                let answer = self.answer(known, partial, piece, meaning);
                known.answers.insert((partial, piece.id), answer);
            }
            let answer = &known.answers[&(partial, piece.id)];
            strikes.extend(answer.strike);
            next.extend_from_slice(&answer.next);
        }
        *live = next;
    }

    /// Drops the partial matches that no unit outside `issued` can meet, and gives the rest one spelling.
    pub fn settle(&self, live: &mut Partials, issued: &Set) {
        let known = self.known.borrow();
        live.retain(|it| !known.stages[it.stage].users.within(issued));
        live.sort_unstable_by_key(|it| (it.stage, u8::MAX - it.missing));
        live.dedup_by_key(|it| it.stage);
    }
}
