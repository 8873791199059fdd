//! What scalar registers hold, as far as that is an address of code or a step towards one.
//!
//! A register holds a set of values, one for each way to the place. Only the instructions with which code computes
//! addresses keep values known: any other write loses them.

use super::code::Line;
use crate::{Field, Inst, Operand, Reg, Role, Trait, Value};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

/// The size of the instructions that give the address behind themselves.
pub(super) const COUNTER_BYTES: u64 = 4;

/// A counter takes ever new values. Beyond this many, a register counts as unknown.
const MOST_NUMBERS: usize = 32;

/// The constant that has to change if a distance does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Knob {
    /// Of two constants, the one with more weight is the distance. One that is written with labels has the most.
    weight: u32,
    pub line: usize,
    pub field: Field,
    /// Whether the value falls as the constant grows.
    pub is_negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Address {
    pub place: u64,
    /// The line that has read the program counter.
    pub base: usize,
    pub knob: Option<Knob>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Held {
    Unknown,
    Number(i32, Option<Knob>),
    /// The low word of an address.
    Low(Address),
    /// The high word of an address in this code.
    High,
    /// In SCC: the carry of a sum with a low word, which this number and the same operation turn into a high word.
    Carry {
        upper: i32,
        subtracts: bool,
    },
    /// In SCC: the result of a comparison.
    Truth(bool),
}

pub(super) type Values = BTreeSet<Held>;

/// What each scalar word and SCC hold, where anything is known.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Holdings(BTreeMap<u16, Rc<Values>>);

fn negated(knob: Option<Knob>, negates: bool) -> Option<Knob> {
    knob.map(|it| Knob { is_negated: it.is_negated != negates, ..it })
}

/// A sum or a difference, and what it leaves in SCC if it sets the carry.
fn sum(left: Held, right: Held, subtracts: bool) -> (Held, Held) {
    let signed = |number: i32| if subtracts { number.wrapping_neg() } else { number };
    match (left, right) {
        (Held::Number(left, first), Held::Number(right, second)) => {
            (Held::Number(left.wrapping_add(signed(right)), first.max(negated(second, subtracts))), Held::Unknown)
        }
        (Held::Low(from), Held::Number(number, knob)) => {
            let (place, knob) =
                (from.place.wrapping_add_signed(signed(number).into()), from.knob.max(negated(knob, subtracts)));
            (Held::Low(Address { place, knob, ..from }), Held::Carry { upper: number >> 31, subtracts })
        }
        (Held::Number(..), Held::Low(_)) if !subtracts => sum(right, left, false),
        _ => (Held::Unknown, Held::Unknown),
    }
}

fn with_carry(left: Held, right: Held, carry: Held, subtracts: bool) -> Held {
    match (left, right) {
        (Held::High, Held::Number(upper, _)) if carry == (Held::Carry { upper, subtracts }) => Held::High,
        (Held::Number(..), Held::High) if !subtracts => with_carry(right, left, carry, false),
        _ => Held::Unknown,
    }
}

impl Holdings {
    pub fn word(&self, word: u16) -> Values {
        self.0.get(&word).map_or([Held::Unknown].into(), |it| Values::clone(it))
    }

    pub fn all(&self) -> impl Iterator<Item = &Held> {
        self.0.values().flat_map(|it| &**it)
    }

    pub fn largest_set(&self) -> usize {
        self.0.values().map(|it| it.len()).max().unwrap_or(0)
    }

    /// All that is known of the registers that an instruction reads.
    pub fn read_by<'h>(&'h self, inst: &'h Inst) -> impl Iterator<Item = Held> + 'h {
        let read = |reg: Reg| self.0.range(reg.word_range()).flat_map(|(_, values)| &**values);
        inst.reads().filter(|_| !self.0.is_empty()).flat_map(read).copied()
    }

    fn set(&mut self, word: u16, values: Values) {
        if values.iter().any(|it| *it != Held::Unknown) {
            self.0.insert(word, values.into());
        }
    }

    /// Says whether anything has changed.
    pub fn join(&mut self, other: &Holdings) -> bool {
        let mut has_changed = false;
        for (_, own) in
            self.0.iter_mut().filter(|(word, own)| !other.0.contains_key(word) && !own.contains(&Held::Unknown))
        {
            has_changed |= Rc::make_mut(own).insert(Held::Unknown);
        }
        for (&word, more) in &other.0 {
            let own = self.0.entry(word).or_insert_with(|| Rc::new([Held::Unknown].into()));
            if own.iter().filter(|it| matches!(it, Held::Number(..))).count() > MOST_NUMBERS {
                let others = more.iter().copied().filter(|it| !matches!(it, Held::Number(..))).chain([Held::Unknown]);
                has_changed |= others.filter(|&it| Rc::make_mut(own).insert(it)).count() > 0;
            } else if !Rc::ptr_eq(own, more) && !more.is_subset(own) {
                *own = if own.is_subset(more) { more.clone() } else { Rc::new(&**own | &**more) };
                has_changed = true;
            }
        }
        has_changed
    }

    /// The holdings on a way on which a word is known to be one of some addresses.
    pub fn with(&self, word: u16, addresses: impl Iterator<Item = Address>) -> Holdings {
        let mut narrowed = self.clone();
        narrowed.set(word, addresses.map(Held::Low).collect());
        narrowed
    }

    /// A word of a source. Constants count only where `takes_constants`, as most code has no use for them.
    fn source(&self, line: &Line, at: usize, field: Field, word: u16, takes_constants: bool) -> Values {
        let Some(&Operand { value, .. }) = line.inst.operand(field) else { return [Held::Unknown].into() };
        let knob = |weight| Some(Knob { weight, line: at, field, is_negated: false });
        match value {
            Value::Reg(reg) if word < reg.word_count() => return self.word(reg.first_word() + word),
            _ if !takes_constants || word > 0 => [Held::Unknown],
            Value::Imm(number) => [Held::Number(number as i32, knob((number as i32).unsigned_abs()))],
            Value::Symbol(_) => [line.literal.map_or(Held::Unknown, |it| Held::Number(it as i32, knob(u32::MAX)))],
            _ => [Held::Unknown],
        }
        .into()
    }

    /// Takes the holdings across line `at`. Says whether all that it makes of known values is known. An address that is
    /// not among those of `code` is one of data, and is not followed.
    pub fn step(&mut self, line: &Line, at: usize, takes_constants: bool, code: &RangeInclusive<u64>) -> bool {
        let inst = &line.inst;
        if self.0.is_empty() && !takes_constants && !inst.is(Trait::Call) {
            return true;
        }
        let (mut results, scc) =
            if inst.is(Trait::Salu) { self.results(line, at, takes_constants) } else { Default::default() };
        for values in &mut results {
            let count = values.len();
            values.retain(|it| !matches!(it, Held::Low(address) if !code.contains(&address.place)));
            values.extend((values.len() < count).then_some(Held::Unknown));
        }
        let is_followed =
            results.iter().flatten().chain(scc.iter().filter(|_| results.is_empty())).all(|it| *it != Held::Unknown);
        for written in inst.writes().filter(|it| !Reg::VECTORS.contains(*it)) {
            let written = if inst.plays(Role::RelativeMove) { written.through(Reg::SCALARS) } else { written };
            self.0.retain(|word, _| !written.word_range().contains(word));
        }
        let is_known = is_followed && !(results.is_empty() && scc.is_empty());
        let words = inst.reg(Field::Sdst).map_or(0..0, Reg::word_range);
        words.zip(results).for_each(|(word, values)| self.set(word, values));
        self.set(Reg::SCC.first_word(), scc);
        is_known
    }

    /// What each word of a scalar instruction's result holds, and what SCC does.
    fn results(&self, line: &Line, at: usize, takes_constants: bool) -> (Vec<Values>, Values) {
        let source = |field, word| self.source(line, at, field, word, takes_constants);
        let pairs = || source(Field::Src0, 0).into_iter().cartesian_product(Vec::from_iter(source(Field::Src1, 0)));
        let each = |change: fn(Held) -> Held| vec![source(Field::Src0, 0).into_iter().map(change).collect()];
        let compare = |holds: fn(&i32, &i32) -> bool| {
            let truth = |pair| match pair {
                // Of a distance, an edit keeps only the sign.
                (Held::Number(left, _), Held::Number(0, _)) => Held::Truth(holds(&left, &0)),
                _ => Held::Unknown,
            };
            (Vec::new(), pairs().map(truth).collect())
        };
        let results = match line.inst.opcode.stem {
            "S_GETPC_B64" | "S_SWAPPC_B64" | "S_CALL_B64" => {
                let behind = line.place.map(|it| Address { place: it + COUNTER_BYTES, base: at, knob: None });
                vec![[behind.map_or(Held::Unknown, Held::Low)].into(), [Held::High].into()]
            }
            "S_MOV_B32" => vec![source(Field::Src0, 0)],
            "S_MOV_B64" => vec![source(Field::Src0, 0), source(Field::Src0, 1)],
            "S_CSELECT_B32" => vec![&source(Field::Src0, 0) | &source(Field::Src1, 0)],
            "S_CSELECT_B64" => [0, 1].map(|word| &source(Field::Src0, word) | &source(Field::Src1, word)).into(),
            "S_SEXT_I32_I16" => each(|it| if it == Held::High { it } else { Held::Unknown }),
            "S_ABS_I32" => each(|it| match it {
                Held::Number(number, knob) => Held::Number(number.wrapping_abs(), negated(knob, number < 0)),
                _ => Held::Unknown,
            }),
            stem @ ("S_ADD_U32" | "S_SUB_U32" | "S_ADD_I32" | "S_SUB_I32") => {
                let (sums, carries): (Values, Values) =
                    pairs().map(|(left, right)| sum(left, right, stem.contains("SUB"))).unzip();
                return (vec![sums], if stem.ends_with("U32") { carries } else { Values::new() });
            }
            stem @ ("S_ADDC_U32" | "S_SUBB_U32") => {
                let all = pairs().cartesian_product(Vec::from_iter(self.word(Reg::SCC.first_word())));
                vec![all.map(|((left, right), carry)| with_carry(left, right, carry, stem.contains("SUB"))).collect()]
            }
            "S_CMP_GE_I32" => return compare(i32::ge),
            "S_CMP_GT_I32" => return compare(i32::gt),
            "S_CMP_LE_I32" => return compare(i32::le),
            "S_CMP_LT_I32" => return compare(i32::lt),
            _ => Vec::new(),
        };
        (results, Values::new())
    }

    /// Whether a branch on SCC is taken, if that is the same on every way to it.
    pub fn is_taken(&self, branch: &Inst) -> Option<bool> {
        let wanted = ["S_CBRANCH_SCC0", "S_CBRANCH_SCC1"].iter().position(|it| *it == branch.opcode.stem)? == 1;
        match self.word(Reg::SCC.first_word()).into_iter().exactly_one() {
            Ok(Held::Truth(truth)) => Some(truth == wanted),
            _ => None,
        }
    }
}
