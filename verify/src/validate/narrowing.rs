//! Proves that some code never switches on a lane that was off where it was entered.
//!
//! It follows which scalar registers hold a subset of the lanes at the entry, by running the spec's formulas on just
//! that knowledge.

use super::regions::Regions;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use waitless_ir::semantics::{Builder, Node, Op, Place, Registers, Term, WORD};
use waitless_ir::{Class, Function, Inst, Reg, Rules, Trait, Value};

/// What is known of a number.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mask {
    Number(u64),
    /// Its ones are among those of the lanes at the entry.
    Within,
    /// They are among those of the high word of these.
    WithinHigh,
    Any,
}

impl Mask {
    /// What holds of either, and so of their union.
    fn or(self, other: Mask) -> Mask {
        match (self, other) {
            (Mask::Number(0), mask) | (mask, Mask::Number(0)) if !matches!(mask, Mask::Number(1..)) => mask,
            _ if self == other && !matches!(self, Mask::Number(_)) => self,
            _ => Mask::Any,
        }
    }
}

/// The scalar words of which something is known.
type Known = BTreeMap<u16, Mask>;

struct Scalars {
    known: Known,
    terms: Vec<Mask>,
    lanes: usize,
}

impl Scalars {
    fn term(&mut self, mask: Mask) -> Term {
        self.terms.push(mask);
        Term::new(self.terms.len() - 1)
    }

    fn note(&mut self, word: u16, mask: Mask) {
        _ = match mask {
            Mask::Any | Mask::Number(1..) => self.known.remove(&word),
            _ => self.known.insert(word, mask),
        };
    }

    /// The words of a lane mask that starts at a word, with what they hold if it is a subset.
    fn halves(&self, first: u16) -> impl Iterator<Item = (u16, Mask)> + use<> {
        (first..).zip([Mask::Within, Mask::WithinHigh]).take(self.lanes / 32)
    }

    /// Runs an instruction, and says whether the active lanes are still a subset.
    fn step(&mut self, inst: &Inst, rules: &Rules) -> bool {
        let meaning = rules.meaning(inst);
        if !meaning.changes().any(|reg| reg.overlaps(Reg::SCALARS)) {
            return true;
        }
        self.terms.clear();
        let mut results = Vec::new();
        if inst.is(Trait::Salu) && !meaning.is(Class::KeepsOldBits) {
            for (result, words) in self.compute(meaning) {
                results.extend(
                    result
                        .reg()
                        .into_iter()
                        .flat_map(Reg::word_range)
                        .zip(words)
                        .map(|(at, it)| (at, self.terms[it.index()])),
                );
            }
        } else if inst.opcode.stem.starts_with("V_CMP") && meaning.is(Class::LaneWise) && !meaning.is(Class::Stranger) {
            results.extend(inst.writes().flat_map(|reg| self.halves(reg.first_word())));
        }
        for reg in meaning.changes() {
            self.known.retain(|word, _| !reg.word_range().contains(word));
        }
        results.into_iter().for_each(|(word, mask)| self.note(word, mask));
        self.halves(Reg::EXEC.first_word())
            .all(|(word, mask)| self.known.get(&word).is_some_and(|it| it.or(mask) == mask))
    }
}

impl Builder for Scalars {
    fn make(&mut self, node: Node) -> Term {
        let of = |term: Term| self.terms[term.index()];
        let mask = match node {
            Node::Const(value) => Mask::Number(value),
            Node::Binary(op, left, right) => match (op, of(left), of(right)) {
                (_, Mask::Number(left), Mask::Number(right)) => Mask::Number(op.apply(left, right)),
                (Op::And, mask @ (Mask::Within | Mask::WithinHigh | Mask::Number(0)), _)
                | (Op::And, _, mask @ (Mask::Within | Mask::WithinHigh | Mask::Number(0))) => mask,
                (Op::Or | Op::Xor, left, right) => left.or(right),
                _ => Mask::Any,
            },
            Node::Select(_, then, otherwise) => of(then).or(of(otherwise)),
            _ => Mask::Any,
        };
        self.term(mask)
    }

    fn value(&self, term: Term) -> Option<u64> {
        if let Mask::Number(value) = self.terms[term.index()] { Some(value) } else { None }
    }

    fn lanes(&self) -> usize {
        self.lanes
    }

    fn split(&mut self, whole: Term) -> [Term; 2] {
        match self.terms[whole.index()] {
            Mask::Within => [Mask::Within, Mask::WithinHigh],
            Mask::Number(value) => [value & WORD, value >> 32].map(Mask::Number),
            _ => [Mask::Any; 2],
        }
        .map(|mask| self.term(mask))
    }

    fn join(&mut self, low: Term, high: Term) -> Term {
        let mask = match [low, high].map(|it| self.terms[it.index()]) {
            [Mask::Number(low), Mask::Number(high)] => Mask::Number(low | high << 32),
            [Mask::Within | Mask::Number(0), Mask::WithinHigh | Mask::Number(0)] => Mask::Within,
            _ => Mask::Any,
        };
        self.term(mask)
    }
}

impl Registers for Scalars {
    fn terms(&mut self) -> &mut impl Builder {
        self
    }

    fn follows(&self, _: Value) -> bool {
        true
    }

    fn get(&mut self, place: Place) -> Term {
        let known = if let Place::Physical(word) = place { self.known.get(&word).copied() } else { None };
        self.term(known.unwrap_or(Mask::Any))
    }

    fn set(&mut self, _: Place, _: Term) {}
}

/// Some regions of one side. Control enters them only at the first, which comes first in `among` too.
pub struct Code<'a> {
    pub function: &'a Function,
    pub regions: &'a Regions,
    pub side: usize,
    pub among: &'a [usize],
}

impl Code<'_> {
    /// Whether its active lanes are always among those at its entry, where the words `zeros` are 0.
    pub fn only_narrows(&self, zeros: impl Iterator<Item = u16>, rules: &Rules) -> bool {
        let lanes = self.function.target.wave_size() as usize;
        let mut scalars =
            Scalars { known: zeros.map(|word| (word, Mask::Number(0))).collect(), terms: Vec::new(), lanes };
        scalars.known.extend(scalars.halves(Reg::EXEC.first_word()));
        let mut entries: FxHashMap<usize, Option<Known>> = self.among.iter().map(|&it| (it, None)).collect();
        entries.insert(self.among[0], Some(scalars.known.clone()));
        let rank = |region: usize| (self.regions.graph.rank[region], region);
        let mut work = std::collections::BTreeSet::from([rank(self.among[0])]);
        while let Some((_, region)) = work.pop_first() {
            scalars.known = entries[&region].clone().unwrap_or_default();
            if !self.regions.insts[region][self.side].iter().all(|&at| scalars.step(&self.function.insts[at], rules)) {
                return false;
            }
            for &next in &self.regions.graph.successors[region] {
                let Some(entry) = entries.get_mut(&next) else { continue };
                let both = |(&word, mask): (&u16, &Mask)| Some((word, mask.or(*scalars.known.get(&word)?)));
                let joined = |old: &Known| old.iter().filter_map(both).filter(|&(_, it)| it != Mask::Any).collect();
                let new = Some(entry.as_ref().map_or_else(|| scalars.known.clone(), joined));
                work.extend((std::mem::replace(entry, new.clone()) != new).then(|| rank(next)));
            }
        }
        true
    }
}
