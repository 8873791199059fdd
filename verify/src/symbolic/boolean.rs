//! Truth tables over the comparisons in a lane mask, which show where an `if` and its `else` add up to all lanes.

use super::term::{BY_LANE, Terms};
use rustc_hash::FxHashMap;
use waitless_ir::semantics::{Builder, Node, Op, Term};

/// The most independent bits that a table is made for.
const MOST_ATOMS: usize = 10;
const WORDS: usize = 1 << (MOST_ATOMS - 6);

type Truths = [u64; WORDS];

impl Terms {
    /// Whether a term that is 0 or 1 is 1 whatever the bits that it combines.
    pub fn is_always(&self, bit: Term) -> bool {
        self.truths(bit, &mut FxHashMap::default(), &mut 0) == Some([u64::MAX; WORDS])
    }

    fn truths(&self, bit: Term, done: &mut FxHashMap<Term, Truths>, atoms: &mut usize) -> Option<Truths> {
        if let Some(&known) = done.get(&bit) {
            return Some(known);
        }
        let are_bits = |parts: [Term; 2]| self.table(bit).is_none() && self.are_bits(parts);
        let truths = match self.node(bit) {
            Node::Const(value) => [value.wrapping_neg(); WORDS],
            Node::Binary(op @ (Op::And | Op::Or | Op::Xor), left, right) if are_bits([left, right]) => {
                let (left, right) = (self.truths(left, done, atoms)?, self.truths(right, done, atoms)?);
                std::array::from_fn(|at| op.apply(left[at], right[at]))
            }
            Node::Select(condition, then, otherwise) if are_bits([then, otherwise]) => {
                let condition = self.truths(condition, done, atoms)?;
                let (then, otherwise) = (self.truths(then, done, atoms)?, self.truths(otherwise, done, atoms)?);
                std::array::from_fn(|at| condition[at] & then[at] | !condition[at] & otherwise[at])
            }
            _ if *atoms == MOST_ATOMS => return None,
            _ => {
                let atom = std::mem::replace(atoms, *atoms + 1);
                std::array::from_fn(|at| {
                    (0..64).fold(0, |word, row| word | ((64 * at + row) as u64 >> atom & 1) << row)
                })
            }
        };
        done.insert(bit, truths);
        Some(truths)
    }

    /// Whether it is plain that two terms, each 0 or 1, are never both 1.
    pub fn exclude_each_other(&mut self, first: Term, second: Term) -> bool {
        let both = self.binary(Op::And, first, second);
        let not_both = self.not(both);
        self.is_always(not_both)
    }

    /// A term without variables that is 1 wherever a bit is.
    pub fn closed_cover(&mut self, bit: Term) -> Term {
        self.cover_within(bit, 12)
    }

    fn cover_within(&mut self, bit: Term, depth: u8) -> Term {
        match self.node(bit) {
            _ if self.table(bit).is_some() => bit,
            Node::Binary(op @ (Op::And | Op::Or), left, right) if depth > 0 && self.are_bits([left, right]) => {
                let [left, right] = [left, right].map(|it| self.cover_within(it, depth - 1));
                self.binary(op, left, right)
            }
            Node::Select(_, then, otherwise) if depth > 0 && self.are_bits([then, otherwise]) => {
                let [then, otherwise] = [then, otherwise].map(|it| self.cover_within(it, depth - 1));
                self.binary(Op::Or, then, otherwise)
            }
            _ => Terms::ONE,
        }
    }

    /// The constant for all lanes if a mask has them all, or else the mask.
    pub fn settled_mask(&mut self, mask: Term) -> Term {
        let (bit, all) = (self.lane_bit(mask), self.all_lanes());
        if !self.is(mask, BY_LANE) && self.bounds(mask).most <= all && self.is_always(bit) {
            self.constant(all)
        } else {
            mask
        }
    }
}
