//! Integers and truth values that are either known or left to z3.
//!
//! An operation on known values gives a known value and never calls z3. So a model is written once: given unknowns it
//! builds the formula of a theorem, and given numbers it runs, which is how it is compared with the real thing.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Not, RangeInclusive, Sub};
use z3::ast::{Bool, Int};

thread_local! {
    /// The terms that [`Num`] and [`Truth`] point to, so that both can be `Copy`. Like z3's context, one for each thread.
    static INTS: RefCell<Vec<Int>> = RefCell::default();
static BOOLS: RefCell<Vec<Bool>> = RefCell::default();
}

/// Frees the terms that its thread has made since it was opened. Unknowns are named by their place among the terms,
/// so the same code then builds the very same formula again.
pub(crate) struct Arena {
    ints: usize,
    bools: usize,
}

impl Arena {
    pub fn open() -> Arena {
        Arena { ints: INTS.with_borrow(Vec::len), bools: BOOLS.with_borrow(Vec::len) }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        INTS.with_borrow_mut(|terms| terms.truncate(self.ints));
        BOOLS.with_borrow_mut(|terms| terms.truncate(self.bools));
    }
}

/// An integer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Num {
    Known(i64),
    Term(usize),
}

/// A truth value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Truth {
    Known(bool),
    Term(usize),
}

pub(crate) const TRUE: Truth = Truth::Known(true);
pub(crate) const FALSE: Truth = Truth::Known(false);

impl From<Int> for Num {
    fn from(term: Int) -> Num {
        INTS.with_borrow_mut(|terms| terms.push(term));
        Num::Term(INTS.with_borrow(Vec::len) - 1)
    }
}

impl From<Bool> for Truth {
    fn from(term: Bool) -> Truth {
        BOOLS.with_borrow_mut(|terms| terms.push(term));
        Truth::Term(BOOLS.with_borrow(Vec::len) - 1)
    }
}

impl From<i64> for Num {
    fn from(value: i64) -> Num {
        Num::Known(value)
    }
}

impl From<bool> for Truth {
    fn from(value: bool) -> Truth {
        Truth::Known(value)
    }
}

macro_rules! comparisons {
    ($($name:ident $operator:tt $term:ident),*) => {$(
        pub fn $name(self, other: impl Into<Num>) -> Truth {
            match (self, other.into()) {
                (Num::Known(left), Num::Known(right)) => (left $operator right).into(),
                (left, right) if left == right => (0 $operator 0).into(),
                (left, right) => left.term().$term(right.term()).into(),
            }
        }
    )*};
}

impl Num {
    /// A new unknown.
    pub fn any(name: &str) -> Num {
        Int::new_const(format!("{name}_{}", INTS.with_borrow(Vec::len))).into()
    }

    pub fn term(self) -> Int {
        match self {
            Num::Known(value) => Int::from_i64(value),
            Num::Term(at) => INTS.with_borrow(|terms| terms[at].clone()),
        }
    }

    pub fn known(self) -> Option<i64> {
        if let Num::Known(value) = self { Some(value) } else { None }
    }

    comparisons!(is == eq, lt < lt, le <= le, gt > gt, ge >= ge);

    /// Whether it lies in `low..=high`.
    pub fn within(self, low: impl Into<Num>, high: impl Into<Num>) -> Truth {
        self.ge(low) & self.le(high)
    }

    pub fn min(self, other: impl Into<Num>) -> Num {
        let other = other.into();
        self.le(other).pick(self, other)
    }

    pub fn max(self, other: impl Into<Num>) -> Num {
        let other = other.into();
        self.ge(other).pick(self, other)
    }
}

impl<T: Into<Num>> Add<T> for Num {
    type Output = Num;

    fn add(self, other: T) -> Num {
        match (self, other.into()) {
            (Num::Known(left), Num::Known(right)) => Num::Known(left + right),
            (Num::Known(0), only) | (only, Num::Known(0)) => only,
            (left, right) => (left.term() + right.term()).into(),
        }
    }
}

impl<T: Into<Num>> Sub<T> for Num {
    type Output = Num;

    fn sub(self, other: T) -> Num {
        match (self, other.into()) {
            (Num::Known(left), Num::Known(right)) => Num::Known(left - right),
            (only, Num::Known(0)) => only,
            (left, right) => (left.term() - right.term()).into(),
        }
    }
}

impl Truth {
    /// A new unknown.
    pub fn any(name: &str) -> Truth {
        Bool::new_const(format!("is_{name}_{}", BOOLS.with_borrow(Vec::len))).into()
    }

    pub fn term(self) -> Bool {
        match self {
            Truth::Known(value) => Bool::from_bool(value),
            Truth::Term(at) => BOOLS.with_borrow(|terms| terms[at].clone()),
        }
    }

    pub fn implies(self, other: Truth) -> Truth {
        !self | other
    }

    pub fn iff(self, other: Truth) -> Truth {
        self.choose(other, !other)
    }

    /// `then` if it holds, and else `otherwise`.
    pub fn pick(self, then: impl Into<Num>, otherwise: impl Into<Num>) -> Num {
        match (self, then.into(), otherwise.into()) {
            (TRUE, chosen, _) | (FALSE, _, chosen) => chosen,
            (_, then, otherwise) if then == otherwise => then,
            (_, then, otherwise) => self.term().ite(&then.term(), &otherwise.term()).into(),
        }
    }

    /// The same for truth values.
    pub fn choose(self, then: Truth, otherwise: Truth) -> Truth {
        if then == otherwise { then } else { self & then | !self & otherwise }
    }

    /// 1 if it holds, and else 0.
    pub fn count(self) -> Num {
        self.pick(1, 0)
    }
}

impl Not for Truth {
    type Output = Truth;

    fn not(self) -> Truth {
        if let Truth::Known(value) = self { (!value).into() } else { self.term().not().into() }
    }
}

impl<T: Into<Truth>> BitAnd<T> for Truth {
    type Output = Truth;

    fn bitand(self, other: T) -> Truth {
        all([self, other.into()])
    }
}

impl<T: Into<Truth>> BitOr<T> for Truth {
    type Output = Truth;

    fn bitor(self, other: T) -> Truth {
        some([self, other.into()])
    }
}

/// Whether every part holds.
pub(crate) fn all(parts: impl IntoIterator<Item = Truth>) -> Truth {
    connect(parts, true)
}

/// Whether any part holds.
pub(crate) fn some(parts: impl IntoIterator<Item = Truth>) -> Truth {
    connect(parts, false)
}

fn connect(parts: impl IntoIterator<Item = Truth>, neutral: bool) -> Truth {
    let open: smallvec::SmallVec<[Truth; 4]> = parts.into_iter().filter(|&it| it != neutral.into()).collect();
    match open[..] {
        [] => neutral.into(),
        [only] => only,
        _ if open.contains(&(!neutral).into()) => (!neutral).into(),
        _ => {
            let terms: Vec<Bool> = open.into_iter().map(Truth::term).collect();
            if neutral { Bool::and(&terms) } else { Bool::or(&terms) }.into()
        }
    }
}

/// The sum of the parts.
pub(crate) fn sum(parts: impl IntoIterator<Item = Num>) -> Num {
    parts.into_iter().fold(Num::Known(0), |total, part| total + part)
}

/// Part of a row, in which the value is `rest`, plus the column if it `grows`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Segment {
    last: i64,
    grows: bool,
    rest: i64,
}

/// A function of two bounded integers, as the list of all its values.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Table {
    rows: Vec<(i64, Vec<Segment>)>,
    columns: RangeInclusive<i64>,
}

impl Table {
    /// Calls a function on its whole domain. A theorem about the table is then one about that very code.
    pub fn of(rows: RangeInclusive<i64>, columns: RangeInclusive<i64>, value: impl Fn(i64, i64) -> i64) -> Table {
        let runs = |row: i64| {
            let mut runs: Vec<Segment> = Vec::new();
            let mut length = 0;
            for (column, value) in columns.clone().map(|column| (column, value(row, column))) {
                match runs.last_mut() {
                    Some(run) if value == run.rest + if run.grows { column } else { 0 } => run.last = column,
                    Some(run) if length == 1 && value == run.rest + 1 => {
                        *run = Segment { last: column, grows: true, rest: value - column }
                    }
                    _ => {
                        runs.push(Segment { last: column, grows: false, rest: value });
                        length = 0;
                    }
                }
                length += 1;
            }
            runs
        };
        Table { rows: rows.map(|row| (row, runs(row))).collect(), columns }
    }

    /// Whether the function has a value here.
    pub fn covers(&self, row: Num, column: Num) -> Truth {
        some(self.rows.iter().map(|&(it, _)| row.is(it))) & column.within(*self.columns.start(), *self.columns.end())
    }

    pub fn at(&self, row: Num, column: Num) -> Num {
        self.rows.iter().fold(Num::Known(0), |other_rows, (number, runs)| {
            let run = |later: Num, &Segment { last, grows, rest }: &Segment| {
                column.le(last).pick(if grows { column + rest } else { rest.into() }, later)
            };
            row.is(*number).pick(runs.iter().rev().fold(Num::Known(0), run), other_rows)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_has_the_values_of_its_function() {
        let function =
            |row: i64, column: i64| if column < row { -2 } else { (column + row % 3).min(9) * (1 + row % 2) };
        let table = Table::of(-1..=6, -1..=12, function);
        for (row, column) in itertools::iproduct!(-1..=6, -1..=12) {
            assert_eq!(table.at(row.into(), column.into()), Num::Known(function(row, column)), "{row} {column}");
        }
        assert_eq!(table.covers(7.into(), 0.into()), FALSE);
    }
}
