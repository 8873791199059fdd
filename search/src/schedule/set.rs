//! A set of the units of one region.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

const WORDS: usize = 4;

/// A set of numbers below [`Set::CAPACITY`]. It is `Copy`, as every scheduling state holds one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Set([u64; WORDS]);

impl Set {
    pub const CAPACITY: usize = 64 * WORDS;

    pub fn below(end: usize) -> Set {
        (0..end).collect()
    }

    #[inline]
    pub fn has(&self, item: usize) -> bool {
        self.0[item / 64] >> (item % 64) & 1 == 1
    }

    #[inline]
    pub fn insert(&mut self, item: usize) {
        self.0[item / 64] |= 1 << (item % 64);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0[0] | self.0[1] | self.0[2] | self.0[3] == 0
    }

    #[inline]
    pub fn within(&self, other: &Set) -> bool {
        (*self - *other).is_empty()
    }

    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        let mut word = 0;
        std::iter::from_fn(move || {
            while *self.0.get(word)? == 0 {
                word += 1;
            }
            let bit = self.0[word].trailing_zeros() as usize;
            self.0[word] &= self.0[word] - 1;
            Some(64 * word + bit)
        })
    }
}

macro_rules! word_by_word {
    ($($operator:ident $method:ident |$left:ident, $right:ident| $word:expr;)*) => {$(
        impl $operator for Set {
            type Output = Set;

            #[inline]
            fn $method(self, other: Set) -> Set {
                let word = |$left: u64, $right: u64| $word;
                let ([a, b, c, d], [e, f, g, h]) = (self.0, other.0);
                Set([word(a, e), word(b, f), word(c, g), word(d, h)])
            }
        }
    )*};
}

word_by_word! {
    BitOr bitor |left, right| left | right;
    BitAnd bitand |left, right| left & right;
    Sub sub |left, right| left & !right;
}

impl BitOrAssign for Set {
    fn bitor_assign(&mut self, other: Set) {
        *self = *self | other;
    }
}

impl FromIterator<usize> for Set {
    fn from_iter<I: IntoIterator<Item = usize>>(items: I) -> Set {
        let mut set = Set::default();
        items.into_iter().for_each(|item| set.insert(item));
        set
    }
}
