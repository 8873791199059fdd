//! The terms of both programs, in which an operation without a formula is an unknown function.
//!
//! Each application of such a function is one variable to the symbolic engine. Each term also carries a *fingerprint*:
//! its value in one fixed pseudo-random state, in which each unknown function is a hash. Equal terms have equal
//! fingerprints, so fingerprints find the candidates for a match. They never prove one.

use super::depth::Depth;
use crate::reach::reach;
use crate::symbolic::{BY_LANE, BY_WAVE, Birth, Name, Terms, Var};
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::hash::{BuildHasher, Hash};
use waitless_ir::Field;
use waitless_ir::semantics::{Builder, Node, Op, Place, Term, WORD, Words};

/// The parts of a deeper term get names, which bounds all recursion over terms.
const DEEPEST: u32 = 200;
/// How many parts of a sum are looked into.
const MOST_SUMMANDS: usize = 64;

/// One of the two programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// What a term does with its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Head {
    /// A number, or arithmetic. Any other term is an *atom*, which equals another only if their arguments do.
    Exact,
    /// The second argument in the lanes where the first is 1, and the third in the others.
    Masked,
    /// What the lanes of a wave make of each other's values, or the number of a lane.
    Lanes(std::mem::Discriminant<Node>),
    /// A name for its argument.
    Alias,
    /// A constant operand of an unknown operation, which may read it in any width or format; a modifier has its role.
    Immediate(Option<Field>, i64),
    /// What the linker fills in, with a hash of the instructions since `s_getpc`, or 0.
    Symbol(u64, u32),
    /// A hash of words that the assembler turns into a number, which other words may spell too.
    Spelling(u64),
    /// The value at the function's start.
    Input(Place),
    /// An arbitrary value, which the programs share by its name.
    Undefined(u64),
    /// The value with which control last entered a region. With lanes as its argument, it is right only in those,
    /// and with them twice, only in the others.
    /// `seed` is the fingerprint of the values on the forward edges, so renaming a register changes no fingerprint.
    Phi { region: u32, place: Place, seed: u32, is_vector: bool },
    /// A word that an effect of BEFORE, and its partner in AFTER, returns.
    Returned { effect: u32, word: u16 },
    /// An unknown operation, whose first two arguments may commute.
    Operation { name: &'static str, commutes: bool },
    /// A word of the results of an unknown operation.
    Word(u16),
    /// A result, some of whose bits or lanes may be those of the second argument.
    Keep,
    /// As `Keep`, but the result may well have none of them.
    MayKeep,
}

pub struct Entry {
    pub head: Head,
    pub args: Words,
    pub fingerprint: u64,
    /// For each side, the line that first computes it.
    pub lines: [Option<u32>; 2],
    /// Whether it is known to be the same in every lane.
    pub uniform: bool,
    /// The [`Arena::rank`] of the last region that gives a part of it a new value each time it runs; 0 if none does.
    pub birth: usize,
    /// Whether such a region lies in a loop, so that the term may have several values in one run.
    pub recurs: bool,
}

/// A word as a sum.
#[derive(PartialEq)]
pub struct Sum {
    /// The summands other than numbers, sorted.
    pub base: SmallVec<[Term; 2]>,
    pub offset: u32,
}

/// A well-mixed hash.
pub fn fingerprint_of(value: impl Hash) -> u32 {
    let hash = rustc_hash::FxBuildHasher.hash_one(value);
    ((hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

/// All terms.
pub struct Arena {
    pub terms: Terms,
    entries: IndexVec<Term, Entry>,
    applications: FxHashMap<(Head, Words), Term>,
    /// Who is computing, and on which line.
    pub side: Side,
    pub line: u32,
    /// The place of the current region in the order in which they run, counted from 1.
    pub rank: usize,
    /// Whether the current region lies in a loop.
    pub is_in_loop: bool,
    /// The operations that go by their names, though a difference in their arguments is left to their formulas.
    pub computable: Option<FxHashSet<&'static str>>,
    pub depth: Depth,
    /// What the loads return that take their values from a store, by the numbers of their effects. Each side has
    /// its own terms, as a phi that both have is not the same value until that is proved.
    pub forwarded: [FxHashMap<u32, Term>; 2],
}

impl std::ops::Index<Term> for Arena {
    type Output = Entry;

    fn index(&self, term: Term) -> &Entry {
        &self.entries[term]
    }
}

impl Builder for Arena {
    fn make(&mut self, node: Node) -> Term {
        let is_deep = |terms: &Terms, part: Term| terms.depth(part) >= DEEPEST;
        let node = node.map(|part| if is_deep(&self.terms, part) { self.apply(Head::Alias, &[part]) } else { part });
        self.noting(|terms| terms.make(node))
    }

    fn value(&self, term: Term) -> Option<u64> {
        self.terms.value(term)
    }

    fn lanes(&self) -> usize {
        self.terms.lanes
    }

    fn given(&self, condition: Term, term: Term) -> Term {
        self.terms.given(condition, term)
    }

    fn lane_bit(&mut self, mask: Term) -> Term {
        self.noting(|terms| terms.lane_bit(mask))
    }

    fn split(&mut self, whole: Term) -> [Term; 2] {
        self.terms.split(whole).map(|word| self.noting(|_| word))
    }

    fn join(&mut self, low: Term, high: Term) -> Term {
        self.noting(|terms| terms.join(low, high))
    }
}

impl Arena {
    pub fn new(lanes: u32, depth: Depth) -> Arena {
        let (entries, applications, forwarded) = Default::default();
        let mut arena = Arena {
            terms: Terms::new(1, lanes as usize),
            entries,
            applications,
            side: Side::Before,
            line: 0,
            rank: 0,
            is_in_loop: true,
            computable: None,
            depth,
            forwarded,
        };
        arena.catch_up();
        arena
    }

    /// Builds a term, and records that the current side has it.
    fn noting(&mut self, build: impl FnOnce(&mut Terms) -> Term) -> Term {
        let term = build(&mut self.terms);
        self.catch_up();
        self.entries[term].lines[self.side as usize].get_or_insert(self.line);
        term
    }

    /// Gives an entry to each term that the engine has made since.
    fn catch_up(&mut self) {
        while self.entries.len() < self.terms.nodes().len() {
            let node = self.terms.node(self.entries.next_idx());
            let head = match node {
                Node::Const(_) | Node::Binary(..) => Head::Exact,
                Node::Select(..) => Head::Masked,
                _ => Head::Lanes(std::mem::discriminant(&node)),
            };
            self.enter(head, node.parts()[..].into());
        }
    }

    fn enter(&mut self, head: Head, args: Words) {
        let term = self.entries.next_idx();
        let mut parts: SmallVec<[u64; 8]> = args.iter().map(|&arg| self[arg].fingerprint).collect();
        if matches!(head, Head::Operation { commutes: true, .. }) && parts[0] > parts[1] {
            parts.swap(0, 1);
        }
        let fingerprint = match (head, self.terms.node(term)) {
            (_, Node::Const(value)) => value,
            (_, Node::Binary(op, ..)) => op.apply(parts[0], parts[1]),
            (Head::Alias, _) => parts[0],
            (Head::Immediate(None, value), _) => value as u64 & WORD,
            (Head::Phi { region, seed, .. }, _) => fingerprint_of((region, seed, parts)).into(),
            (Head::MayKeep, _) => fingerprint_of((head, parts[0])).into(),
            // The mask keeps it within the values that the term can have.
            _ => (u64::from(fingerprint_of((head, parts))) * 0x1_0000_0001) & self.values_of(term),
        };
        let uniform = head == Head::Exact && args.iter().all(|&arg| self[arg].uniform);
        let own = if matches!(head, Head::Phi { .. } | Head::Returned { .. }) { self.rank } else { 0 };
        let birth = args.iter().map(|&arg| self[arg].birth).fold(own, usize::max);
        let recurs = own != 0 && self.is_in_loop || args.iter().any(|&arg| self[arg].recurs);
        self.entries.push(Entry { head, args, fingerprint, lines: [None; 2], uniform, birth, recurs });
    }

    /// The bits that a made-up value of an atom may have.
    pub fn values_of(&self, term: Term) -> u64 {
        let width = self.terms.bounds(term).width();
        let width = if matches!(self.terms.node(term), Node::Select(..)) && width > 1 { width.max(32) } else { width };
        u64::MAX >> (64 - width)
    }

    /// An unknown function of some terms.
    pub fn apply(&mut self, head: Head, args: &[Term]) -> Term {
        let term = self.applications.get(&(head, args.into())).copied().unwrap_or_else(|| {
            let most = if head == Head::Alias { self.terms.bounds(args[0]).most } else { WORD };
            let (birth, name) = (Birth::Entry, Name::Other(self.applications.len()));
            let term =
                self.terms.variable(Var { birth, name, instance: 0, flags: BY_LANE | BY_WAVE, range: [0, most] });
            self.enter(head, args.into());
            *self.applications.entry((head, args.into())).or_insert(term)
        });
        self.noting(|_| term)
    }

    pub fn set_uniform(&mut self, term: Term) {
        self.entries[term].uniform = true;
    }

    /// The low 32 bits of a term, as a sum.
    pub fn sum(&self, term: Term) -> Sum {
        let (mut sum, mut work) = (Sum { base: SmallVec::new(), offset: 0 }, vec![term]);
        let is_high = |part: Term| self.terms.bounds(part).may & WORD == 0;
        for step in 0.. {
            let Some(part) = work.pop() else { break };
            match self.terms.node(part) {
                Node::Const(value) => sum.offset = sum.offset.wrapping_add(value as u32),
                _ if is_high(part) => {}
                _ if step >= MOST_SUMMANDS => sum.base.push(part),
                Node::Binary(Op::Add, left, right) => work.extend([left, right]),
                Node::Binary(Op::Or, left, right) if is_high(left) || is_high(right) => work.extend([left, right]),
                Node::Binary(Op::And, inner, mask) if self.value(mask) == Some(WORD) => work.push(inner),
                _ => sum.base.push(part),
            }
        }
        sum.base.sort_unstable();
        sum
    }

    /// A term that equals `term` in the lanes that the arguments of a [`Head::Phi`] name.
    pub fn in_lanes(&mut self, lanes: &[Term], term: Term) -> Term {
        match (lanes, self.terms.node(term)) {
            (&[active], _) => self.within(active, term),
            (&[active, _], Node::Select(own, _, old)) if own == active => old,
            (&[active, _], Node::Select(own, _, old))
                if self.depth > Depth::Names && self.terms.implies(own, active) =>
            {
                self.in_lanes(lanes, old)
            }
            _ => term,
        }
    }

    /// A term that equals `term` in some lanes, without what earlier writes have left only in the others.
    pub fn within(&mut self, lanes: Term, term: Term) -> Term {
        let term = self.given(lanes, term);
        match self.terms.node(term) {
            Node::Select(written, new, old) if self.depth > Depth::Names => {
                let old = self.within(lanes, old);
                self.select(written, new, old)
            }
            _ => term,
        }
    }

    /// The atoms from which arithmetic builds a term, in the order of their creation.
    pub fn atoms(&self, term: Term) -> Vec<Term> {
        let is_exact = |term: Term| self[term].head == Head::Exact;
        let parts = reach([term], |part| self[part].args.iter().copied().filter(move |_| is_exact(part)));
        parts.into_iter().filter(|&part| !is_exact(part)).sorted().collect()
    }

    /// The arithmetic of a term, built anew in `terms`. `done` gives what stands there for each atom.
    pub fn skeleton(&self, term: Term, terms: &mut Terms, done: &mut FxHashMap<Term, Term>) -> Term {
        done.get(&term).copied().unwrap_or_else(|| {
            let node = self.terms.node(term).map(|part| self.skeleton(part, terms, done));
            *done.entry(term).or_insert(terms.make(node))
        })
    }
}
