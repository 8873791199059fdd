//! Concrete values for all lanes of a wave, each with what it stems from.

use std::rc::Rc;
use waitless_ir::semantics::{Builder, Node, Op, Term};

pub const MOST_LANES: usize = 64;
const KINDS: usize = 5;

/// What has gone into a value, one bit for each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin(u8);

impl Origin {
    /// The numbers of the work-item, the lane or the wave.
    pub const IDS: Origin = Origin(1);
    /// The kernel's arguments.
    pub const ARGUMENTS: Origin = Origin(2);
    /// Memory that the launch has brought.
    pub const DATA: Origin = Origin(4);
    /// A result without a formula, to which other inputs might give the value that it has here.
    pub const GUESS: Origin = Origin(8);
    /// One that no choice of inputs decides, or a register that nothing has written. It may be simply wrong.
    pub const JUNK: Origin = Origin(16);

    /// Whether it has any of these kinds.
    pub fn has(self, kinds: Origin) -> bool {
        self.0 & kinds.0 != 0
    }

    /// Whether the hardware has the same value.
    pub fn is_exact(self) -> bool {
        !self.has(Origin::GUESS | Origin::JUNK)
    }

    /// The origin of a result without a formula, whose operands have this one.
    pub(super) fn guessed(self) -> Origin {
        let is_free = self.has(Origin::DATA) || self.has(Origin::ARGUMENTS) && !self.has(Origin::IDS | Origin::JUNK);
        Origin(self.0 & !Origin::JUNK.0) | if is_free { Origin::GUESS } else { Origin::JUNK }
    }
}

impl std::ops::BitOr for Origin {
    type Output = Origin;

    fn bitor(self, other: Origin) -> Origin {
        Origin(self.0 | other.0)
    }
}

/// For each kind of origin, the lanes that have it. Of a value that all lanes share, the bits that do.
#[derive(Clone, Copy, Default, PartialEq)]
struct Marks([u64; KINDS]);

impl Marks {
    fn of(origin: Origin, among: u64) -> Marks {
        Marks(std::array::from_fn(|kind| if origin.0 >> kind & 1 == 1 { among } else { 0 }))
    }

    fn origin(self, among: u64) -> Origin {
        Origin((0..KINDS).fold(0, |all, kind| all | u8::from(self.0[kind] & among != 0) << kind))
    }

    fn map(self, change: impl Fn(u64) -> u64) -> Marks {
        Marks(self.0.map(change))
    }

    fn or(self, other: Marks) -> Marks {
        Marks(std::array::from_fn(|kind| self.0[kind] | other.0[kind]))
    }

    fn spread(self) -> Marks {
        self.map(|it| if it == 0 { 0 } else { u64::MAX })
    }

    fn any(self) -> u64 {
        self.0.iter().fold(0, |all, it| all | it)
    }

    fn inexact(self) -> u64 {
        self.0[3] | self.0[4]
    }

    /// Without the bits whose value another operand decides: those of `deciding`, which has the marks `other`.
    fn outside(self, deciding: u64, other: Marks) -> Marks {
        let decided = |kind: usize| deciding & !if kind < 3 { other.any() } else { other.inexact() };
        Marks(std::array::from_fn(|kind| self.0[kind] & !decided(kind)))
    }
}

#[derive(Clone)]
enum Content {
    Same(u64),
    Each(Rc<[u64; MOST_LANES]>),
}

#[derive(Clone)]
pub struct Value {
    content: Content,
    marks: Marks,
}

impl Value {
    /// A word that all lanes share.
    pub fn same(value: u64, origin: Origin) -> Value {
        Value { content: Content::Same(value), marks: Marks::of(origin, waitless_ir::semantics::WORD) }
    }

    pub fn each(lanes: &[(u64, Origin); MOST_LANES]) -> Value {
        let mut marks = Marks::default();
        for (lane, &(_, origin)) in lanes.iter().enumerate().filter(|(_, (_, origin))| origin.0 != 0) {
            marks = marks.or(Marks::of(origin, 1 << lane));
        }
        Value { content: Content::Each(Rc::new(lanes.map(|(value, _)| value))), marks }
    }

    fn by_lane(marks: Marks, value: impl Fn(usize) -> u64) -> Value {
        Value { content: Content::Each(Rc::new(std::array::from_fn(value))), marks }
    }

    #[inline]
    pub fn at(&self, lane: usize) -> u64 {
        match &self.content {
            Content::Same(value) => *value,
            Content::Each(values) => values[lane],
        }
    }

    fn lane_marks(&self) -> Marks {
        if let Content::Same(_) = self.content { self.marks.spread() } else { self.marks }
    }

    /// What has gone into it in some lanes.
    pub fn origin(&self, lanes: u64) -> Origin {
        self.marks.origin(if let Content::Same(_) = self.content { u64::MAX } else { lanes })
    }

    /// The lanes in which it is not 0.
    pub fn mask(&self) -> u64 {
        match &self.content {
            Content::Same(value) => u64::from(*value != 0).wrapping_neg(),
            Content::Each(values) => (0..MOST_LANES).fold(0, |mask, lane| mask | u64::from(values[lane] != 0) << lane),
        }
    }

    /// The same with no origin but junk.
    pub fn with_junk_alone(&self) -> Value {
        Value { content: self.content.clone(), marks: Marks([0, 0, 0, 0, self.marks.0[4]]) }
    }
}

fn scalar(op: Op, (left, own): (u64, Marks), (right, other): (u64, Marks)) -> Value {
    let both = own.or(other);
    let marks = match op {
        _ if both.any() == 0 => both,
        Op::And => own.outside(!right, other).or(other.outside(!left, own)),
        Op::Or => own.outside(right, other).or(other.outside(left, own)),
        Op::Xor => both,
        Op::Shl | Op::Shr if other.any() == 0 => own.map(|it| op.apply(it, right)),
        // Bits that certainly differ settle it, whatever was guessed of the others.
        Op::Eq if (left ^ right) & !both.inexact() != 0 => Marks([both.0[0], both.0[1], both.0[2], 0, 0]).spread(),
        _ => both.spread(),
    };
    let marks = if matches!(op, Op::Eq | Op::Lt) { marks.map(|it| it & 1) } else { marks };
    Value { content: Content::Same(op.apply(left, right)), marks }
}

fn vector(op: Op, left: &Value, right: &Value) -> Value {
    let marks = left.lane_marks().or(right.lane_marks());
    match (&left.content, &right.content) {
        (Content::Each(left), Content::Each(right)) => Value::by_lane(marks, |at| op.apply(left[at], right[at])),
        (Content::Each(left), &Content::Same(right)) => Value::by_lane(marks, |at| op.apply(left[at], right)),
        _ => Value::by_lane(marks, |at| op.apply(left.at(at), right.at(at))),
    }
}

/// The values that one instruction of one wave makes. A term is a place among them.
pub struct Values {
    pub wave: usize,
    pub lanes: usize,
    made: Vec<Value>,
}

impl Values {
    pub fn new(wave: usize, lanes: usize) -> Values {
        Values { wave, lanes, made: Vec::new() }
    }

    pub fn add(&mut self, value: Value) -> Term {
        self.made.push(value);
        Term::new(self.made.len() - 1)
    }

    /// Ends all terms.
    pub fn clear(&mut self) {
        self.made.clear();
    }

    pub fn all_lanes(&self) -> u64 {
        u64::MAX >> (MOST_LANES - self.lanes)
    }
}

impl std::ops::Index<Term> for Values {
    type Output = Value;

    fn index(&self, term: Term) -> &Value {
        &self.made[term.index()]
    }
}

impl Builder for Values {
    fn make(&mut self, node: Node) -> Term {
        let value = match node {
            Node::Const(value) => Value::same(value, Origin::default()),
            Node::Lane => Value::by_lane(Marks::of(Origin::IDS, u64::MAX), |lane| lane as u64),
            Node::Wave => Value::same(self.wave as u64, Origin::IDS),
            Node::Var(_) => Value::same(0, Origin::JUNK),
            Node::Binary(op, left, right) => match (&self[left], &self[right]) {
                (
                    &Value { content: Content::Same(this), marks: own },
                    &Value { content: Content::Same(that), marks },
                ) => scalar(op, (this, own), (that, marks)),
                (left, right) => vector(op, left, right),
            },
            Node::Select(condition, then, otherwise) => {
                let (condition, arms) = (&self[condition], [&self[otherwise], &self[then]]);
                if let Content::Same(holds) = condition.content {
                    let arm = arms[usize::from(holds != 0)];
                    Value { content: arm.content.clone(), marks: arm.marks.or(condition.marks.spread()) }
                } else {
                    let (mask, [otherwise, then]) = (condition.mask(), arms.map(Value::lane_marks));
                    let marks = then.map(|it| it & mask).or(otherwise.map(|it| it & !mask)).or(condition.marks);
                    Value::by_lane(marks, |lane| arms[(mask >> lane & 1) as usize].at(lane))
                }
            }
            Node::Ballot(bit) => {
                let (bit, all) = (&self[bit], self.all_lanes());
                Value { content: Content::Same(bit.mask() & all), marks: bit.lane_marks().map(|it| it & all) }
            }
            Node::AtLane(value, from) => {
                let (value, from) = (&self[value], &self[from]);
                let fetch = |lane: usize| {
                    let source = from.at(lane) as usize % self.lanes;
                    (value.at(source), value.origin(1 << source) | from.origin(1 << lane))
                };
                match (&from.content, fetch(0)) {
                    (Content::Same(_), (value, origin)) => Value::same(value, origin),
                    _ => Value::each(&std::array::from_fn(fetch)),
                }
            }
        };
        self.add(value)
    }

    /// Only a constant counts, so that a choice keeps the origin of its condition.
    fn value(&self, term: Term) -> Option<u64> {
        let Value { content: Content::Same(value), marks } = &self[term] else { return None };
        (marks.any() == 0).then_some(*value)
    }

    fn lanes(&self) -> usize {
        self.lanes
    }

    fn lane_bit(&mut self, mask: Term) -> Term {
        let (mask, all) = (&self[mask], self.all_lanes());
        let bit = match mask.content {
            Content::Same(bits) if bits & all == all && mask.marks.inexact() & all == 0 => {
                Value::same(1, mask.marks.origin(all))
            }
            _ => Value::by_lane(mask.marks, |lane| mask.at(lane) >> lane & 1),
        };
        self.add(bit)
    }
}
