//! Builds terms in a simple form, so that a value that comes round again is seen to be the same.
//!
//! Each rule keeps the value in every lane, which the tests check against evaluation on random terms.

use super::bounds::low_bits;
use super::term::{BY_LANE, Terms, Var};
use rustc_hash::FxHashMap;
use waitless_ir::semantics::{Builder, Node, Op, Term, WORD};

impl Builder for Terms {
    fn make(&mut self, node: Node) -> Term {
        match node {
            Node::Binary(op, left, right) => self.simple_binary(op, left, right),
            Node::Select(condition, then, otherwise) => self.simple_select(condition, then, otherwise),
            Node::AtLane(value, lane) => self.at_lane(value, lane),
            Node::Ballot(bit) if !self.is(bit, BY_LANE) => {
                let all = self.constant(self.all_lanes());
                self.select(bit, all, Terms::ZERO)
            }
            _ => self.intern(node),
        }
    }

    fn value(&self, term: Term) -> Option<u64> {
        if let Node::Const(value) = self.node(term) { Some(value) } else { None }
    }

    fn lanes(&self) -> usize {
        self.lanes
    }

    fn given(&self, condition: Term, term: Term) -> Term {
        let follows = |guard: Term| self.implies(condition, guard);
        match self.node(term) {
            Node::Select(guard, then, _) if follows(guard) => self.given(condition, then),
            Node::Binary(Op::And, a, b) if self.are_bits([a, b]) && (follows(a) || follows(b)) => {
                self.given(condition, if follows(a) { b } else { a })
            }
            _ => term,
        }
    }

    fn lane_bit(&mut self, mask: Term) -> Term {
        if let Some(&bit) = self.lane_bits.get(&mask) {
            return bit;
        }
        let bit = match self.node(mask) {
            Node::Ballot(bit) => bit,
            Node::Binary(op @ (Op::And | Op::Or | Op::Xor), left, right) if self.table(mask).is_none() => {
                let (left, right) = (self.lane_bit(left), self.lane_bit(right));
                self.binary(op, left, right)
            }
            Node::Select(condition, then, otherwise) if self.table(mask).is_none() => {
                let (then, otherwise) = (self.lane_bit(then), self.lane_bit(otherwise));
                self.select(condition, then, otherwise)
            }
            _ => {
                let lane = self.intern(Node::Lane);
                let shifted = self.binary(Op::Shr, mask, lane);
                self.with(Op::And, shifted, 1)
            }
        };
        self.lane_bits.insert(mask, bit);
        bit
    }

    fn extend(&mut self, term: Term, bits: u64) -> Term {
        let (sign, low) = (1 << (bits - 1), self.with(Op::And, term, low_bits(bits as u32)));
        let flipped = if self.bounds(low).may & sign == 0 { return low } else { self.with(Op::Xor, low, sign) };
        self.with(Op::Sub, flipped, sign)
    }

    fn split(&mut self, whole: Term) -> [Term; 2] {
        let words = [self.with(Op::And, whole, WORD), self.with(Op::Shr, whole, 32)];
        self.wholes.entry(words.into()).or_insert(whole);
        words
    }

    fn join(&mut self, low: Term, high: Term) -> Term {
        self.wholes.get(&(low, high)).copied().unwrap_or_else(|| {
            let high = self.with(Op::Shl, high, 32);
            self.binary(Op::Or, low, high)
        })
    }
}

impl Terms {
    pub(super) fn are_bits(&self, terms: [Term; 2]) -> bool {
        terms.iter().all(|&term| self.bounds(term).most <= 1)
    }

    fn simple_binary(&mut self, op: Op, left: Term, right: Term) -> Term {
        let commutes = op.commutes();
        let rank = |term| (self.value(term).is_some(), term);
        let (left, right) = if commutes && rank(left) > rank(right) { (right, left) } else { (left, right) };
        let simpler = match (self.value(left), self.value(right)) {
            (Some(left), Some(right)) => Some(self.constant(op.apply(left, right))),
            _ if self.table(left).is_some() && self.table(right).is_some() => None,
            (_, Some(constant)) => self.with_constant(op, left, constant),
            _ => self.with_term(op, left, right).or_else(|| commutes.then(|| self.with_term(op, right, left))?),
        };
        simpler.unwrap_or_else(|| self.intern(Node::Binary(op, left, right)))
    }

    /// The two operands of a term that applies `op` to a constant.
    fn operands(&self, op: Op, term: Term) -> Option<(Term, u64)> {
        match self.node(term) {
            Node::Binary(own, inner, constant) if own == op => Some((inner, self.value(constant)?)),
            _ => None,
        }
    }

    fn with_constant(&mut self, op: Op, term: Term, constant: u64) -> Option<Term> {
        let bounds = self.bounds(term);
        Some(match (op, constant, self.node(term)) {
            (Op::Add | Op::Or | Op::Xor | Op::Shl | Op::Shr, 0, _) | (Op::Mul, 1, _) => term,
            (Op::Sub, ..) => self.with(Op::Add, term, constant.wrapping_neg()),
            (Op::And, ..) if bounds.may & !constant == 0 => term,
            (Op::Eq, 1, _) if bounds.most <= 1 => term,
            (Op::Eq, 0, _) if bounds.most <= 1 => self.not(term),
            (_, _, Node::Select(condition, then, otherwise))
                if self.table(then).or(self.table(otherwise)).is_some() =>
            {
                let (then, otherwise) = (self.with(op, then, constant), self.with(op, otherwise, constant));
                self.select(condition, then, otherwise)
            }
            (Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor, ..) if self.operands(op, term).is_some() => {
                let (inner, first) = self.operands(op, term)?;
                self.with(op, inner, op.apply(first, constant))
            }
            (Op::And | Op::Shr, _, Node::Binary(Op::Or, left, right)) => {
                let is_lost = |part| op.apply(self.bounds(part).may, constant) == 0;
                let kept = if is_lost(left) { right } else { is_lost(right).then_some(left)? };
                self.with(op, kept, constant)
            }
            (Op::Shr, _, Node::Binary(Op::Shl, inner, by))
                if self.value(by) == Some(constant)
                    && u64::from(self.bounds(inner).most.leading_zeros()) >= constant =>
            {
                inner
            }
            // One lane reads the bit of another from a mask.
            (Op::And, 1, Node::Binary(Op::Shr, mask, lane))
                if !self.is(mask, BY_LANE)
                    && self.is(lane, BY_LANE)
                    && self.node(lane) != Node::Lane
                    && self.bounds(lane).most < self.lanes as u64 =>
            {
                let bit = self.lane_bit(mask);
                self.at_lane(bit, lane)
            }
            (Op::And, _, Node::Binary(Op::Shr, packed, by))
                if matches!(self.node(packed), Node::Binary(Op::Or, ..)) =>
            {
                let (Node::Binary(_, left, right), by) = (self.node(packed), self.value(by)?) else { return None };
                let is_lost = |part| Op::Shr.apply(self.bounds(part).may, by) & constant == 0;
                let kept = if is_lost(left) { right } else { is_lost(right).then_some(left)? };
                let shifted = self.with(Op::Shr, kept, by);
                self.with(Op::And, shifted, constant)
            }
            // A sum that is cut to its low bits need not cut its operand first.
            (Op::And, _, Node::Binary(Op::Add, left, right)) if self.value(right).is_some() => {
                let needed = low_bits(64 - constant.leading_zeros());
                let (inner, _) = self.operands(Op::And, left).filter(|&(_, mask)| needed & !mask == 0)?;
                let sum = self.binary(Op::Add, inner, right);
                self.with(Op::And, sum, constant)
            }
            (Op::And, ..) => {
                let (inner, added) = self.operands(Op::Xor, term).filter(|&(_, bits)| bits & !constant != 0)?;
                let flipped = self.with(Op::Xor, inner, added & constant);
                self.with(Op::And, flipped, constant)
            }
            _ => return None,
        })
    }

    fn with_term(&mut self, op: Op, left: Term, right: Term) -> Option<Term> {
        Some(match (op, self.node(left)) {
            (Op::And | Op::Or, _) if left == right => left,
            (Op::Sub | Op::Xor | Op::Lt, _) if left == right => Terms::ZERO,
            (Op::Eq, _) if left == right => Terms::ONE,
            (Op::And | Op::Or, Node::Binary(inner @ (Op::And | Op::Or), a, b)) if a == right || b == right => {
                if inner == op { left } else { right }
            }
            (Op::Xor, Node::Binary(Op::Xor, a, b)) | (Op::Sub, Node::Binary(Op::Add, a, b)) if a == right => b,
            (Op::Xor, Node::Binary(Op::Xor, a, b)) | (Op::Sub, Node::Binary(Op::Add, a, b)) if b == right => a,
            // The lanes of an `if` and those of its `else` make up the lanes before it.
            (Op::Or, Node::Binary(Op::Xor, a, b)) if a == right || b == right => self.binary(Op::Or, a, b),
            (Op::And, Node::Select(condition, then, otherwise))
                if self.value(then).and(self.value(otherwise)).is_some() =>
            {
                let (then, otherwise) = (self.binary(op, then, right), self.binary(op, otherwise, right));
                self.select(condition, then, otherwise)
            }
            _ => return None,
        })
    }

    fn simple_select(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        if let Some(value) = self.value(condition) {
            return if value != 0 { then } else { otherwise };
        }
        let then = self.given(condition, then);
        let otherwise = match self.node(otherwise) {
            Node::Select(same, _, inner) if same == condition => inner,
            _ => otherwise,
        };
        match (then, otherwise) {
            _ if then == otherwise => then,
            (Terms::ONE, Terms::ZERO) => condition,
            (Terms::ZERO, Terms::ONE) => self.not(condition),
            _ => self.intern(Node::Select(condition, then, otherwise)),
        }
    }

    /// Whether the form of two bits shows that the second is 1 wherever the first is.
    pub fn implies(&self, condition: Term, guard: Term) -> bool {
        self.implies_within(condition, guard, 8)
    }

    fn implies_within(&self, condition: Term, guard: Term, depth: u8) -> bool {
        match (self.table(condition).zip(self.table(guard)), self.node(condition)) {
            _ if condition == guard => true,
            (Some((condition, guard)), _) => itertools::iproduct!(0..self.waves, 0..self.lanes)
                .all(|(wave, lane)| condition.at(wave, lane) <= guard.at(wave, lane)),
            (_, Node::Binary(Op::And, a, b)) if depth > 0 && self.are_bits([a, b]) => {
                self.implies_within(a, guard, depth - 1) || self.implies_within(b, guard, depth - 1)
            }
            _ => false,
        }
    }

    /// The value of a term in the lane that the low bits of `lane` name.
    fn at_lane(&mut self, value: Term, lane: Term) -> Term {
        let lane = self.with(Op::And, lane, self.lanes as u64 - 1);
        match self.node(value) {
            _ if !self.is(value, BY_LANE) => value,
            // Scalars are spilled to single lanes of a vector register.
            Node::Select(condition, then, otherwise) if self.table(condition).is_some() => {
                let condition = self.at_lane(condition, lane);
                match self.value(condition) {
                    Some(chosen) => self.at_lane(if chosen != 0 { then } else { otherwise }, lane),
                    None => self.intern(Node::AtLane(value, lane)),
                }
            }
            _ => self.intern(Node::AtLane(value, lane)),
        }
    }

    /// A term for the value in one lane of one wave, which is the same in all lanes of that wave.
    pub fn in_lane(&mut self, term: Term, wave: usize, lane: usize, done: &mut FxHashMap<(Term, usize), Term>) -> Term {
        if let Some(value) = self.table(term).map(|table| table.at(wave, lane)) {
            return self.constant(value);
        }
        if let Some(known) = done.get(&(term, lane)).copied().or((!self.is(term, BY_LANE)).then_some(term)) {
            return known;
        }
        let value = match self.node(term) {
            node @ (Node::Binary(..) | Node::Select(..)) => {
                let node = node.map(|part| self.in_lane(part, wave, lane, done));
                self.make(node)
            }
            Node::AtLane(value, from) if self.table(from).is_some() => {
                let from = self.table(from).map_or(0, |table| table.at(wave, lane));
                self.in_lane(value, wave, from as usize, done)
            }
            _ => {
                let lane = self.constant(lane as u64);
                self.intern(Node::AtLane(term, lane))
            }
        };
        done.insert((term, lane), value);
        value
    }

    /// The term with another instance of each variable that `picks` picks.
    pub fn renewed(&mut self, term: Term, instance: u32, picks: impl Fn(Var) -> bool) -> Term {
        let mut renamed = self.renaming(term, instance, picks);
        self.replace(term, &mut renamed)
    }

    /// Another instance for each of a term's variables that `picks` picks.
    pub fn renaming(&mut self, term: Term, instance: u32, picks: impl Fn(Var) -> bool) -> FxHashMap<Term, Term> {
        let vars: Vec<Var> = self.vars(term).filter(|&var| picks(var)).collect();
        vars.into_iter().map(|var| [var, Var { instance, ..var }].map(|it| self.variable(it)).into()).collect()
    }

    /// The term with each part that `done` holds replaced, all at once.
    pub fn replace(&mut self, term: Term, done: &mut FxHashMap<Term, Term>) -> Term {
        if let Some(&known) = done.get(&term) {
            return known;
        }
        if self.table(term).is_some() {
            return term;
        }
        let node = self.node(term).map(|part| self.replace(part, done));
        *done.entry(term).or_insert(self.make(node))
    }
}
