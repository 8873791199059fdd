//! What is known of a word without a solver: its range, and the bits that never change.

use waitless_ir::semantics::Op;

/// A set of words that holds all values of a term.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// The least value.
    pub least: u64,
    /// The greatest value.
    pub most: u64,
    /// The bits that may be 1.
    pub may: u64,
    /// The bits that are 1.
    pub must: u64,
}

/// The lowest `count` bits.
pub fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

impl Bounds {
    /// All words in a range.
    pub fn between(least: u64, most: u64) -> Bounds {
        Bounds::new((least, most), (u64::MAX, 0))
    }

    /// Lets the range and the bits sharpen each other.
    fn new((least, most): (u64, u64), (may, must): (u64, u64)) -> Bounds {
        let (least, most) = (least.max(must), most.min(may));
        let varying = low_bits(64 - (least ^ most).leading_zeros());
        Bounds { least, most, may: may & (most | varying), must: must | most & !varying }
    }

    /// The words whose ones are among `may`, and take in `must`.
    pub fn of_bits(may: u64, must: u64) -> Bounds {
        Bounds::new((0, u64::MAX), (may, must))
    }

    /// The least bounds around some words.
    pub fn of_values(values: &[u64]) -> Bounds {
        let none = Bounds { least: u64::MAX, most: 0, may: 0, must: u64::MAX };
        values.iter().fold(none, |all, &it| all.union(Bounds { least: it, most: it, may: it, must: it }))
    }

    /// Bounds around both.
    #[inline]
    pub fn union(self, other: Bounds) -> Bounds {
        let (least, most) = (self.least.min(other.least), self.most.max(other.most));
        Bounds { least, most, may: self.may | other.may, must: self.must & other.must }
    }

    /// Its only word, if it has just one.
    pub fn value(self) -> Option<u64> {
        (self.least == self.most).then_some(self.least)
    }

    /// How many of its lowest bits are known.
    pub fn known_low(self) -> u32 {
        (self.may ^ self.must).trailing_zeros()
    }

    /// How many bits hold it.
    pub fn width(self) -> u32 {
        (64 - self.most.leading_zeros()).max(1)
    }

    /// Bounds on the result of an operation.
    pub fn of(op: Op, left: Bounds, right: Bounds) -> Bounds {
        const ANY: (u64, u64) = (0, u64::MAX);
        // The low bits of a sum or a product depend only on the low bits of its operands.
        let low = |count: u32| {
            let known = op.apply(left.must, right.must) & low_bits(count);
            (known | !low_bits(count), known)
        };
        let both_known = left.known_low().min(right.known_low());
        let rising = |most: Option<u64>| most.map_or(ANY, |most| (op.apply(left.least, right.least), most));
        let shifted = right.value().map_or((u64::MAX, 0), |by| (op.apply(left.may, by), op.apply(left.must, by)));
        let truth = |always: bool, never: bool| Bounds::between(always.into(), (!never).into());
        match op {
            Op::Add if left.may & right.may == 0 => {
                Bounds::new(rising(Some(left.most + right.most)), (left.may | right.may, left.must | right.must))
            }
            Op::Add => Bounds::new(rising(left.most.checked_add(right.most)), low(both_known)),
            Op::Sub if left.least >= right.most => {
                Bounds::new((left.least - right.most, left.most - right.least), low(both_known))
            }
            Op::Sub => Bounds::new(ANY, low(both_known)),
            Op::Mul => {
                let zeros = left.may.trailing_zeros() + right.may.trailing_zeros();
                Bounds::new(rising(left.most.checked_mul(right.most)), low(both_known.max(zeros)))
            }
            Op::And => Bounds::new((0, left.most.min(right.most)), (left.may & right.may, left.must & right.must)),
            Op::Or => {
                let range = (left.least.max(right.least), left.most.saturating_add(right.most));
                Bounds::new(range, (left.may | right.may, left.must | right.must))
            }
            Op::Xor => {
                let may = (left.may | right.may) & !(left.must & right.must);
                Bounds::new(ANY, (may, left.must & !right.may | right.must & !left.may))
            }
            Op::Shl => {
                let fits = right.most < 64 && u64::from(left.most.leading_zeros()) >= right.most;
                Bounds::new(rising(fits.then(|| left.most << right.most)), shifted)
            }
            Op::Shr => Bounds::new((op.apply(left.least, right.most), op.apply(left.most, right.least)), shifted),
            Op::Eq => {
                let differs = left.must & !right.may | right.must & !left.may != 0;
                truth(false, differs || left.most < right.least || right.most < left.least)
            }
            Op::Lt => truth(left.most < right.least, left.least >= right.most),
        }
    }
}
