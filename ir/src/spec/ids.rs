//! The indices of a target's counters, events and rules.

use index_vec::Idx;
use std::marker::PhantomData;

macro_rules! ids {
    ($($(#[$about:meta])* $name:ident = $width:ident;)*) => {
        $(index_vec::define_index_type! { $(#[$about])* pub struct $name = $width; })*
    };
}

ids! {
    /// A counter of a target.
    CounterId = u8;
    /// An event of a target.
    EventId = u8;
    /// Events of one counter that complete in the order of issue.
    QueueId = u8;
    /// A rule of a target.
    RuleId = u16;
    /// A forbidden sequence of a target.
    SequenceId = u16;
    /// An ordering obligation of a target.
    OrderingId = u16;
    /// An expression of the spec, among those of a target.
    Test = u16;
}

/// A set of counters or of events. A target has at most 64 of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct IdSet<I>(u64, PhantomData<I>);

impl<I: Idx> IdSet<I> {
    /// Whether it has a member.
    #[inline]
    pub fn contains(self, id: I) -> bool {
        self.0 >> id.index() & 1 == 1
    }

    /// Whether it has none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Its members and one more.
    pub fn with(self, id: I) -> Self {
        IdSet(self.0 | 1 << id.index(), PhantomData)
    }

    /// The members of either.
    pub fn union(self, other: Self) -> Self {
        IdSet(self.0 | other.0, PhantomData)
    }

    /// The members of both.
    pub fn intersection(self, other: Self) -> Self {
        IdSet(self.0 & other.0, PhantomData)
    }

    /// Its members that the other lacks.
    pub fn without(self, other: Self) -> Self {
        IdSet(self.0 & !other.0, PhantomData)
    }

    /// Its members, lowest first.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = I> + Clone {
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(|rest| I::from_usize(rest.trailing_zeros() as usize))
    }
}

impl<I> Default for IdSet<I> {
    fn default() -> Self {
        IdSet(0, PhantomData)
    }
}

impl<I: Idx> FromIterator<I> for IdSet<I> {
    fn from_iter<T: IntoIterator<Item = I>>(ids: T) -> Self {
        ids.into_iter().fold(IdSet::default(), IdSet::with)
    }
}
