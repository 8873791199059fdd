//! Hash-consed terms of 32 bits, shared by both programs.
//!
//! A term for a vector register stands for its value in every lane. Each term carries a *fingerprint*: its value in one
//! fixed pseudo-random state, in which each uninterpreted function is a hash. Equal terms have equal fingerprints, so fingerprints
//! find the candidates for a match. They never prove one.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::hash::{BuildHasher, Hash};

/// One of the two programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// A word of state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    /// A physical register, by its position on the axis of [`waitless_ir::Reg`].
    Physical(u16),
    /// A word of a virtual register.
    Virtual(u32, u8),
    /// What `s_set_vgpr_msb` last selected.
    Banks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

pub type Terms = SmallVec<[Term; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(u32),
    /// A constant operand of an uninterpreted operation, which may read it in any width or format, with its role.
    Immediate(u8, i64),
    /// What the linker fills in, or another constant whose value is not known, with a hash of the instructions since `s_getpc`, or 0.
    Symbol(u64, u32),
    /// A hash of words that the assembler turns into a number, which other words may spell too.
    Spelling(u64),
    /// The value at the function's start.
    Input(Place),
    /// An arbitrary value, which the programs share by its name.
    Undefined(u64),
    /// The value with which control last entered a region. With a mask as its argument, it is right only in the
    /// lanes of that mask, and with the mask twice, only in the other lanes.
    /// `seed` is the fingerprint of the values on the forward edges, so renaming a register changes no fingerprint.
    Phi {
        region: u32,
        place: Place,
        seed: u32,
    },
    /// A word that an effect of BEFORE, and its partner in AFTER, returns.
    Returned(u32, u16),
    /// An uninterpreted operation; its first two arguments may commute.
    Apply(&'static str, bool),
    /// A word of the results of an uninterpreted operation.
    Word(u16),
    /// A result, some of whose bits or lanes may be those of the second argument.
    Keep,
    /// As `Keep`, but the result may well have none of them.
    MayKeep,
    /// The second argument in the lanes of a mask, and the third in the others.
    Masked,
    /// The lane mask that its words make up.
    Mask,
    /// A word of the mask of those lanes of the first argument in which the second is 1.
    Ballot(u8),
    /// Whether a lane is in a mask.
    InMask,
    /// Whether a scalar condition is set, which is the same for all lanes.
    IsSet,
    Add,
    /// The carry out of the sum of its arguments.
    Carry,
    Low,
    High,
    /// Two halves, the low one first.
    Pack,
}

impl Op {
    /// The value of an exact operation.
    pub fn evaluate(self, args: &[u32]) -> Option<u32> {
        let sum = || args.iter().map(|&it| u64::from(it)).sum::<u64>();
        Some(match self {
            Op::Const(value) => value,
            Op::Add => sum() as u32,
            Op::Carry => (sum() >> 32) as u32,
            Op::Low => args[0] & 0xffff,
            Op::High => args[0] >> 16,
            Op::Pack => args[0] & 0xffff | args[1] << 16,
            _ => return None,
        })
    }

    pub fn is_exact(self) -> bool {
        matches!(self, Op::Const(_) | Op::Add | Op::Carry | Op::Low | Op::High | Op::Pack)
    }
}

pub struct Node {
    pub op: Op,
    pub args: Terms,
    pub fingerprint: u32,
    /// For each side, the line that first computes it.
    pub lines: [Option<u32>; 2],
    /// Whether it is known to be the same in every lane.
    pub uniform: bool,
}

/// A well-mixed hash.
pub fn fingerprint_of(value: impl Hash) -> u32 {
    let hash = rustc_hash::FxBuildHasher.hash_one(value);
    ((hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

/// All terms.
pub struct Arena {
    nodes: Vec<Node>,
    known: FxHashMap<(Op, Terms), Term>,
    /// Who is computing, and on which line.
    pub at: (Side, u32),
}

impl std::ops::Index<Term> for Arena {
    type Output = Node;

    fn index(&self, term: Term) -> &Node {
        &self.nodes[term.0 as usize]
    }
}

impl Arena {
    pub fn new() -> Arena {
        Arena { nodes: Vec::new(), known: FxHashMap::default(), at: (Side::Before, 0) }
    }

    pub fn make(&mut self, op: Op, args: &[Term]) -> Term {
        let nodes = &mut self.nodes;
        let term = *self.known.entry((op, args.into())).or_insert_with(|| {
            let mut fingerprints: SmallVec<[u32; 8]> = args.iter().map(|it| nodes[it.0 as usize].fingerprint).collect();
            let fingerprint = op.evaluate(&fingerprints).unwrap_or_else(|| match op {
                Op::Phi { region, seed, .. } => fingerprint_of((region, seed, fingerprints)),
                Op::Immediate(0, value) => value as u32,
                Op::MayKeep => fingerprint_of((op, fingerprints[0])),
                Op::InMask | Op::IsSet => fingerprint_of((op, fingerprints)) & 1,
                _ => {
                    if matches!(op, Op::Apply(_, true)) && fingerprints[0] > fingerprints[1] {
                        fingerprints.swap(0, 1);
                    }
                    fingerprint_of((op, fingerprints))
                }
            });
            let uniform = op.is_exact() && args.iter().all(|it| nodes[it.0 as usize].uniform);
            nodes.push(Node { op, args: args.into(), fingerprint, lines: [None; 2], uniform });
            Term(nodes.len() as u32 - 1)
        });
        self.note(term)
    }

    /// Records that the current side has a term.
    pub fn note(&mut self, term: Term) -> Term {
        self.nodes[term.0 as usize].lines[self.at.0 as usize].get_or_insert(self.at.1);
        term
    }

    pub fn set_uniform(&mut self, term: Term) {
        self.nodes[term.0 as usize].uniform = true;
    }

    pub fn constant(&mut self, value: u32) -> Term {
        self.make(Op::Const(value), &[])
    }

    /// An exact operation, evaluated if its arguments are constants.
    fn fold(&mut self, op: Op, args: &[Term]) -> Term {
        let constant = |&it: &Term| if let Op::Const(value) = self[it].op { Some(value) } else { None };
        match args.iter().map(constant).collect::<Option<SmallVec<[u32; 3]>>>().and_then(|it| op.evaluate(&it)) {
            Some(value) => self.constant(value),
            None => self.make(op, args),
        }
    }

    /// A term as a sum of a base, if it has one, and a constant.
    pub fn base_and_offset(&self, term: Term) -> (Option<Term>, u32) {
        match (self[term].op, &self[term].args[..]) {
            (Op::Const(value), _) => (None, value),
            (Op::Add, &[base, last]) if matches!(self[last].op, Op::Const(_)) => (Some(base), self[last].fingerprint),
            _ => (Some(term), 0),
        }
    }

    /// A sum, with all its constants gathered at the top.
    pub fn add(&mut self, left: Term, right: Term) -> Term {
        let ((left, this), (right, that)) = (self.base_and_offset(left), self.base_and_offset(right));
        let base = match (left, right) {
            (Some(left), Some(right)) => Some(self.make(Op::Add, &[left, right])),
            _ => left.or(right),
        };
        match (base, this.wrapping_add(that)) {
            (Some(base), 0) => base,
            (None, offset) => self.constant(offset),
            (Some(base), offset) => {
                let offset = self.constant(offset);
                self.make(Op::Add, &[base, offset])
            }
        }
    }

    /// The sum of two words and a carry, and the carry out of it.
    pub fn add_with_carry(&mut self, left: Term, right: Term, carry: Option<Term>) -> (Term, Term) {
        let mut parts: Terms = [left, right].into_iter().chain(carry).collect();
        parts.retain(|it| self[*it].op != Op::Const(0));
        let zero = self.constant(0);
        let sum = parts.iter().fold(zero, |sum, &part| self.add(sum, part));
        (sum, if parts.len() < 2 { zero } else { self.fold(Op::Carry, &parts) })
    }

    pub fn add_wide(&mut self, left: [Term; 2], right: [Term; 2]) -> [Term; 2] {
        let (low, carry) = self.add_with_carry(left[0], right[0], None);
        let high = self.add(left[1], right[1]);
        [low, self.add(high, carry)]
    }

    pub fn wide_constant(&mut self, value: i64) -> [Term; 2] {
        [self.constant(value as u32), self.constant((value >> 32) as u32)]
    }

    pub fn half(&mut self, word: Term, high: bool) -> Term {
        match self[word].op {
            Op::Pack => self.half(self[word].args[usize::from(high)], false),
            Op::Low | Op::High if !high => word,
            _ => self.fold(if high { Op::High } else { Op::Low }, &[word]),
        }
    }

    pub fn pack(&mut self, low: Term, high: Term) -> Term {
        let (low, high) = (self.half(low, false), self.half(high, false));
        let is_whole = (self[low].op, self[high].op) == (Op::Low, Op::High) && self[low].args == self[high].args;
        if is_whole { self[low].args[0] } else { self.fold(Op::Pack, &[low, high]) }
    }

    /// A term that equals `term` in the lanes of `mask`.
    pub fn under(&mut self, mask: Term, term: Term) -> Term {
        match (self[term].op, &self[term].args[..]) {
            (Op::Masked, &[own, new, _]) if own == mask => new,
            (op @ (Op::Low | Op::High), &[word]) if self[word].op == Op::Masked => {
                let word = self.under(mask, word);
                self.half(word, op == Op::High)
            }
            _ => term,
        }
    }

    /// A term that equals `term` in the lanes that the arguments of an [`Op::Phi`] name.
    pub fn in_lanes(&mut self, lanes: &[Term], term: Term) -> Term {
        match (lanes, self[term].op, &self[term].args[..]) {
            (&[mask], ..) => self.under(mask, term),
            (&[mask, _], Op::Masked, &[own, _, old]) if own == mask => old,
            _ => term,
        }
    }

    pub fn masked(&mut self, mask: Term, new: Term, old: Term) -> Term {
        let (shown, hidden) = match (self[old].op, &self[old].args[..]) {
            (Op::Masked, &[own, shown, hidden]) if own == mask => (shown, hidden),
            _ => (old, old),
        };
        match new {
            _ if new == shown => old,
            _ if new == hidden => hidden,
            _ => self.make(Op::Masked, &[mask, new, hidden]),
        }
    }

    /// For a lane of `exec`, 1 if it is in the mask that has these words, and else 0.
    pub fn in_mask(&mut self, exec: Term, words: &[Term]) -> Term {
        let args = self[words[0]].args.clone();
        let is_part = |(at, &word): (usize, &Term)| self[word].op == Op::Ballot(at as u8) && self[word].args == args;
        let is_ballot = words.iter().enumerate().all(is_part) && args[0] == exec;
        if is_ballot { args[1] } else { self.make(Op::InMask, words) }
    }

    /// The terms that are not exact operations and from which exact operations build `term`, in the order of creation.
    pub fn atoms(&self, term: Term) -> Vec<Term> {
        self.parts(term).into_iter().filter(|&it| !self[it].op.is_exact()).collect()
    }

    /// `term` and all below it down to its atoms, each after its arguments.
    pub fn parts(&self, term: Term) -> Vec<Term> {
        let (mut seen, mut work) = (std::collections::BTreeSet::from([term]), vec![term]);
        while let Some(next) = work.pop() {
            if self[next].op.is_exact() {
                work.extend(self[next].args.iter().filter(|&&it| seen.insert(it)));
            }
        }
        seen.into_iter().collect()
    }

    /// The value of a term, given those of its atoms.
    pub fn evaluate(&self, term: Term, atom: impl Fn(Term) -> u32) -> u32 {
        let mut values = FxHashMap::default();
        for part in self.parts(term) {
            let args = || self[part].args.iter().map(|it| values[it]).collect::<Vec<u32>>();
            let exact = self[part].op.is_exact().then(|| self[part].op.evaluate(&args())).flatten();
            values.insert(part, exact.unwrap_or_else(|| atom(part)));
        }
        values[&term]
    }
}
