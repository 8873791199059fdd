//! The language of terms. A term is a word of 64 bits, and stands for a value in each lane of each wave.

/// The bits of a register.
pub const WORD: u64 = u32::MAX as u64;

index_vec::define_index_type! {
    /// A term, by its number in the [`Builder`] that made it.
    pub struct Term = u32;
}

/// An operation on unsigned words. A comparison gives 0 or 1, and a shift by 64 or more gives 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Op { Add, Sub, Mul, And, Or, Xor, Shl, Shr, Eq, Lt }

impl Op {
    /// Whether the order of its operands does not matter.
    pub fn commutes(self) -> bool {
        matches!(self, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Eq)
    }

    /// Its value.
    #[inline]
    pub fn apply(self, left: u64, right: u64) -> u64 {
        match self {
            Op::Add => left.wrapping_add(right),
            Op::Sub => left.wrapping_sub(right),
            Op::Mul => left.wrapping_mul(right),
            Op::And => left & right,
            Op::Or => left | right,
            Op::Xor => left ^ right,
            Op::Shl => left.unbounded_shl(right.min(64) as u32),
            Op::Shr => left.unbounded_shr(right.min(64) as u32),
            Op::Eq => (left == right).into(),
            Op::Lt => (left < right).into(),
        }
    }
}

/// What a term is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// A number.
    Const(u64),
    /// The number of the lane.
    Lane,
    /// The number of the wave in its workgroup.
    Wave,
    /// A value that is not known, by a number that only its builder understands.
    Var(usize),
    /// An operation.
    Binary(Op, Term, Term),
    /// The second or the third, as the first is 1 or 0.
    Select(Term, Term, Term),
    /// A bit for each lane, which is the value there of a term that is 0 or 1.
    Ballot(Term),
    /// The value of the first in the lane that the low bits of the second name.
    AtLane(Term, Term),
}

impl Node {
    /// The same node with each of its parts changed.
    pub fn map(self, mut change: impl FnMut(Term) -> Term) -> Node {
        match self {
            Node::Const(_) | Node::Lane | Node::Wave | Node::Var(_) => self,
            Node::Binary(op, left, right) => Node::Binary(op, change(left), change(right)),
            Node::Select(condition, then, other) => Node::Select(change(condition), change(then), change(other)),
            Node::Ballot(bit) => Node::Ballot(change(bit)),
            Node::AtLane(value, lane) => Node::AtLane(change(value), change(lane)),
        }
    }

    /// The terms that it is made of.
    pub fn parts(self) -> smallvec::SmallVec<[Term; 3]> {
        let mut parts = smallvec::SmallVec::new();
        self.map(|part| {
            parts.push(part);
            part
        });
        parts
    }
}

/// Makes terms. An analysis simplifies them as it does so, and the certifier does not.
pub trait Builder {
    /// A term with the value of this node.
    fn make(&mut self, node: Node) -> Term;

    /// The value of a term, if it is a number.
    fn value(&self, term: Term) -> Option<u64>;

    /// How many lanes a wave has.
    fn lanes(&self) -> usize;

    /// A term that equals `term` wherever `condition` is 1.
    fn given(&self, _condition: Term, term: Term) -> Term {
        term
    }

    /// A number.
    fn constant(&mut self, value: u64) -> Term {
        self.make(Node::Const(value))
    }

    /// `left op right`.
    fn binary(&mut self, op: Op, left: Term, right: Term) -> Term {
        self.make(Node::Binary(op, left, right))
    }

    /// `term op constant`.
    fn with(&mut self, op: Op, term: Term, constant: u64) -> Term {
        let constant = self.constant(constant);
        self.binary(op, term, constant)
    }

    /// `then` where `condition` is 1, and `otherwise` where it is 0.
    fn select(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        self.make(Node::Select(condition, then, otherwise))
    }

    /// The opposite of a term that is 0 or 1.
    fn not(&mut self, bit: Term) -> Term {
        self.with(Op::Xor, bit, 1)
    }

    /// 1 unless the term is 0.
    fn truth(&mut self, term: Term) -> Term {
        let is_zero = self.with(Op::Eq, term, 0);
        self.not(is_zero)
    }

    /// Each lane's own bit of a mask.
    fn lane_bit(&mut self, mask: Term) -> Term {
        let lane = self.make(Node::Lane);
        let shifted = self.binary(Op::Shr, mask, lane);
        self.with(Op::And, shifted, 1)
    }

    /// The lowest bits of a term, extended with their sign.
    fn extend(&mut self, term: Term, bits: u64) -> Term {
        let (sign, low) = (1 << (bits - 1), self.with(Op::And, term, (1 << bits) - 1));
        let flipped = self.with(Op::Xor, low, sign);
        self.with(Op::Sub, flipped, sign)
    }

    /// The low and the high word.
    fn split(&mut self, whole: Term) -> [Term; 2] {
        [self.with(Op::And, whole, WORD), self.with(Op::Shr, whole, 32)]
    }

    /// The term with these two words.
    fn join(&mut self, low: Term, high: Term) -> Term {
        let high = self.with(Op::Shl, high, 32);
        self.binary(Op::Or, low, high)
    }

    /// The low or the high 16 bits of a word.
    fn half(&mut self, word: Term, is_high: bool) -> Term {
        if is_high { self.with(Op::Shr, word, 16) } else { self.with(Op::And, word, 0xffff) }
    }

    /// A word with the low 16 bits of `new` in place of one of its halves.
    fn with_half(&mut self, word: Term, is_high: bool, new: Term) -> Term {
        let (kept, new) = (self.half(word, !is_high), self.half(new, false));
        let (low, high) = if is_high { (kept, new) } else { (new, kept) };
        let high = self.with(Op::Shl, high, 16);
        self.binary(Op::Or, low, high)
    }
}
