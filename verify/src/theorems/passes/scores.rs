//! The score brackets of si-insert-waitcnts, for one counter.
//!
//! Each event gets the next score. Those in `lower + 1 ..= upper` may be pending, and a register remembers the score of
//! the last event that writes it.

use crate::theorems::terms::{FALSE, Num, Truth, all, some};

/// The vector registers come first among the places that have a score.
pub(super) const VECTORS: usize = 3;
/// The place of a scalar register.
pub(super) const SCALAR: usize = VECTORS;
/// The place that stands for all of LDS.
pub(super) const LDS: usize = SCALAR + 1;
pub(super) const PLACES: usize = LDS + 1;

/// The count of a wait that waits for nothing.
pub(super) const NO_WAIT: Num = Num::Known(255);

#[derive(Clone, Copy)]
pub(super) struct Bracket {
    capacity: i64,
    pub lower: Num,
    pub upper: Num,
    pub scores: [Num; PLACES],
    /// Whether an event may be pending that completes in any order.
    pub out_of_order: Truth,
}

impl Bracket {
    pub fn empty(capacity: u8) -> Bracket {
        let zero = Num::Known(0);
        Bracket { capacity: capacity.into(), lower: zero, upper: zero, scores: [zero; PLACES], out_of_order: FALSE }
    }

    pub fn any(capacity: u8) -> Bracket {
        let (lower, upper, scores) = (Num::any("lower"), Num::any("upper"), [(); PLACES].map(|()| Num::any("score")));
        Bracket { capacity: capacity.into(), lower, upper, scores, out_of_order: Truth::any("out_of_order") }
    }

    pub fn is_well_formed(&self) -> Truth {
        self.lower.within(0, self.upper) & all(self.scores.map(|score| score.within(0, self.upper)))
    }

    pub fn range(&self) -> Num {
        self.upper - self.lower
    }

    /// The count that completes the event behind a place.
    pub fn wait_for(&self, place: usize) -> Num {
        let count = self.out_of_order.pick(0, (self.upper - self.scores[place]).min(self.capacity - 1));
        self.scores[place].gt(self.lower).pick(count, NO_WAIT)
    }

    /// A count, unless the counter cannot be above it.
    pub fn simplified(&self, count: Num) -> Num {
        count.ge(self.range()).pick(NO_WAIT, count)
    }

    pub fn apply(&mut self, count: Num) {
        let is_telling = count.is(0) | count.lt(NO_WAIT) & !self.out_of_order;
        self.lower = is_telling.pick(self.lower.max(self.upper - count), self.lower);
        self.out_of_order = self.out_of_order & !count.is(0);
    }

    /// Scores an event, if it is `raised`.
    pub fn raise(&mut self, raised: Truth, unordered: Truth, writes: impl Fn(usize) -> Truth) {
        self.upper = self.upper + raised.count();
        self.out_of_order = self.out_of_order | raised & unordered;
        for (place, score) in self.scores.iter_mut().enumerate() {
            *score = (raised & writes(place)).pick(self.upper, *score);
        }
    }

    /// Aligns the two at their newest events, and says whether `other` had anything new.
    pub fn merge(&mut self, other: &Bracket) -> Truth {
        let (this, upper) = (*self, self.lower + self.range().max(other.range()));
        let shifted =
            |of: &Bracket, place: usize| of.scores[place].gt(of.lower).pick(of.scores[place] + upper - of.upper, 0);
        self.upper = upper;
        self.scores = std::array::from_fn(|place| shifted(&this, place).max(shifted(other, place)));
        self.out_of_order = this.out_of_order | other.out_of_order;
        some((0..PLACES).map(|place| shifted(other, place).gt(shifted(&this, place))))
            | other.out_of_order & !this.out_of_order
            | other.range().min(self.capacity).gt(this.range())
    }
}
