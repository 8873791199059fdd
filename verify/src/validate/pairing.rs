//! Both programs with the same blocks, and the partner of every instruction that computes something.
//!
//! An effect has the partner that the proof of values gave it. Any other instruction has the first one that does the
//! same to the same values: in its own block if there is one, and else in another.

use super::findings::Findings;
use super::forms::operation;
use super::regions::Regions;
use super::state::all_operands;
use crate::validate::keep::is_spacer;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use waitless_ir::{Function, Operand, Rules};

pub struct Pairing {
    /// BEFORE and AFTER, with blocks that match.
    pub functions: [Function; 2],
    /// The index that each of their instructions has in the program as it was read.
    pub indices: [Vec<usize>; 2],
    /// For each instruction of BEFORE, its partner. Of several, as for an access that has been split, it has the first.
    pub partners: Vec<Option<usize>>,
    /// The same with the last of several.
    pub last_partners: Vec<Option<usize>>,
}

impl Pairing {
    pub fn new(programs: [&Function; 2], regions: &Regions, outcome: &Findings, rules: &Rules) -> Pairing {
        let [(before, old), (after, new)] = [0, 1].map(|side| regions.aligned(programs[side], side));
        let places: [FxHashMap<usize, usize>; 2] =
            [&old, &new].map(|indices| indices.iter().copied().zip(0..).collect());
        let (mut partners, mut last_partners) = (vec![None; old.len()], vec![None; old.len()]);
        let placed = |(this, that): &(usize, usize)| Some((*places[0].get(this)?, *places[1].get(that)?));
        for (this, that) in outcome.pairs.iter().filter_map(placed) {
            partners[this] = Some(partners[this].map_or(that, |known: usize| known.min(that)));
            last_partners[this] = last_partners[this].max(Some(that));
        }
        let mut taken: FxHashSet<_> = outcome.pairs.iter().filter_map(|(_, it)| places[1].get(it).copied()).collect();
        // MIR's statements on registers belong to one instruction, so there one with the same physical results comes first.
        let is_mir = programs[0].blocks[0].label.is_some();
        let rounds = [(true, true), (true, false), (false, false)];
        for (stays_in_block, keeps_results) in rounds.into_iter().skip((!is_mir).into()) {
            let key = |function: &Function, side: usize, at: usize, index: usize| {
                let block = stays_in_block.then(|| function.block_of(at));
                let inst = &function.insts[at];
                let results = keeps_results
                    .then(|| all_operands(inst).filter(|it| it.written).filter_map(Operand::reg).collect_vec());
                let name = if inst.dual.is_some() { inst.opcode.stem } else { operation(rules.meaning(inst)).0 };
                (outcome.fingerprints[side][index], name, block, results)
            };
            let mut open: FxHashMap<_, VecDeque<usize>> = FxHashMap::default();
            for at in (0..new.len()).filter(|at| !taken.contains(at) && !is_spacer(&after.insts[*at], rules)) {
                open.entry(key(&after, 1, at, new[at])).or_default().push_back(at);
            }
            for at in partners.iter().positions(Option::is_none).collect_vec() {
                partners[at] = open.get_mut(&key(&before, 0, at, old[at])).and_then(VecDeque::pop_front);
                last_partners[at] = partners[at];
                taken.extend(partners[at]);
            }
        }
        Pairing { functions: [before, after], indices: [old, new], partners, last_partners }
    }

    /// The index of each instruction of the first function that has a partner, and that of its partner.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.partners.iter().enumerate().filter_map(|(at, partner)| Some((at, (*partner)?)))
    }

    /// The partner of each instruction of BEFORE, both by their indices as they were read.
    pub fn as_read(&self) -> FxHashMap<usize, usize> {
        self.pairs().map(|(this, that)| (self.indices[0][this], self.indices[1][that])).collect()
    }
}
