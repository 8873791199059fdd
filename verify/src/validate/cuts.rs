//! Cuts two pieces of arithmetic down to where they differ.
//!
//! Parts of the two that agree on some samples are likely to be equal. Each such pair becomes one variable, and a goal
//! of its own. What is left is small, and the same for the many places where one rewrite has been applied. The samples
//! only choose the cuts.

use super::term::{Arena, Head, fingerprint_of};
use crate::symbolic::{Birth, Name, Terms, Var};
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::semantics::{Builder, Node, Op, Term};

/// How many parts of a term are looked at for cuts, and how many may be left above them.
const NEAR: usize = 96;
const MOST_LEFT: usize = 400;
/// A part whose samples have fewer different values says too little about itself.
const LEAST_VARIETY: usize = 4;

pub type Samples = [u64; 8];

/// The values of each term in some pseudo-random states.
#[derive(Default)]
pub struct Sampler(IndexVec<Term, Samples>);

/// That two terms are equal if some pairs of their parts are.
pub struct Reduction {
    pub claim: Term,
    pub pairs: Vec<[Term; 2]>,
}

fn is_atom(arena: &Arena, term: Term) -> bool {
    !matches!(arena[term].head, Head::Exact | Head::Alias)
}

/// Builds the arithmetic above the cuts.
struct Cutter<'c> {
    arena: &'c Arena,
    samples: &'c IndexVec<Term, Samples>,
    cuts: &'c FxHashSet<Samples>,
    skeletons: &'c mut Terms,
    /// For each variable, its term and what it stands for on each side.
    variables: Vec<(Term, [Option<Term>; 2])>,
    done: FxHashMap<(Term, usize), Term>,
}

impl Cutter<'_> {
    fn variable(&mut self, term: Term, side: usize) -> Term {
        let open = || self.variables.iter().enumerate().filter(|(_, (_, parts))| parts[side].is_none());
        let is_like = |other: Option<Term>| other.is_some_and(|it| self.samples[it] == self.samples[term]);
        let same = open().find(|(_, (_, parts))| parts[1 - side] == Some(term));
        let at = same.or_else(|| open().find(|(_, (_, parts))| is_like(parts[1 - side]))).map(|(at, _)| at);
        let at = at.unwrap_or_else(|| {
            let (bounds, name) = (self.arena.terms.bounds(term), Name::Other(self.variables.len()));
            let var = Var { birth: Birth::Entry, name, instance: 0, flags: 0, range: [0, bounds.most] };
            let any = self.skeletons.variable(var);
            self.variables.push((self.skeletons.with(Op::And, any, bounds.may), [None; 2]));
            self.variables.len() - 1
        });
        self.variables[at].1[side] = Some(term);
        self.variables[at].0
    }

    fn build(&mut self, term: Term, side: usize) -> Option<Term> {
        if let Some(&known) = self.done.get(&(term, side)) {
            return Some(known);
        } else if self.done.len() > MOST_LEFT {
            return None;
        }
        // This bounds the depth of the recursion too.
        self.done.insert((term, side), Terms::ZERO);
        let built = match self.arena.terms.node(term) {
            _ if is_atom(self.arena, term) || self.cuts.contains(&self.samples[term]) => self.variable(term, side),
            Node::Binary(op, left, right) => {
                let (left, right) = (self.build(left, side)?, self.build(right, side)?);
                self.skeletons.binary(op, left, right)
            }
            Node::Const(value) => self.skeletons.constant(value),
            _ => self.build(self.arena[term].args[0], side)?,
        };
        self.done.insert((term, side), built);
        Some(built)
    }
}

impl Sampler {
    fn catch_up(&mut self, arena: &Arena) {
        while self.0.len() < arena.terms.nodes().len() {
            let term = self.0.next_idx();
            let sample = |at: usize| match arena.terms.node(term) {
                Node::Const(value) => value,
                Node::Binary(op, left, right) => op.apply(self.0[left][at], self.0[right][at]),
                _ if arena[term].head == Head::Alias => self.0[arena[term].args[0]][at],
                _ => (u64::from(fingerprint_of((arena[term].fingerprint, at))) * 0x1_0000_0001) & arena.values_of(term),
            };
            self.0.push(std::array::from_fn(sample));
        }
    }

    /// The samples of the parts near the top of a term that could be cuts.
    fn near(&self, arena: &Arena, term: Term) -> FxHashMap<Samples, Term> {
        let (mut parts, mut at) = (vec![term], 0);
        while let Some(&part) = parts.get(at).filter(|_| parts.len() < NEAR) {
            let new = arena[part].args.iter().filter(|it| !is_atom(arena, part) && !parts.contains(it));
            parts.extend(new.copied().collect_vec());
            at += 1;
        }
        let samples = parts.into_iter().map(|part| (self.0[part], part)).filter(|(it, _)| *it != self.0[term]);
        samples.filter(|(it, _)| it.iter().unique().count() >= LEAST_VARIETY).collect()
    }

    /// A claim in `skeletons` from which the equality of two terms follows, if they are likely to be equal.
    /// It has no cut that is `opened`, and adds its own to those, so that the next claim says more. Products stay cuts.
    pub fn reduce(
        &mut self,
        arena: &Arena,
        terms: [Term; 2],
        opened: &mut FxHashSet<Samples>,
        skeletons: &mut Terms,
    ) -> Option<Reduction> {
        self.catch_up(arena);
        if self.0[terms[0]] != self.0[terms[1]] {
            return None;
        }
        let near = terms.map(|it| self.near(arena, it));
        let is_common = |samples: &Samples| near.iter().all(|it| it.contains_key(samples));
        // What a constant makes of a common part is cheap to spell out, and would hide that part.
        let is_derived = |part: Term| match arena.terms.node(part) {
            Node::Binary(_, inner, constant) => {
                arena.value(constant).is_some() && is_common(&self.0[inner]) && self.0[inner] != self.0[part]
            }
            _ => false,
        };
        let is_cut =
            |it: &&Samples| is_common(it) && !opened.contains(*it) && !near.iter().any(|side| is_derived(side[*it]));
        let mut cuts: FxHashSet<Samples> = near[0].keys().filter(is_cut).copied().collect();
        loop {
            let (variables, done) = Default::default();
            let mut cutter = Cutter { arena, samples: &self.0, cuts: &cuts, skeletons, variables, done };
            let (before, after) = (cutter.build(terms[0], 0)?, cutter.build(terms[1], 1)?);
            let parts = cutter.variables.into_iter().map(|(_, parts)| parts).collect_vec();
            // A cut that only one side has come to hides what the other computes there.
            let lone = parts.iter().filter(|it| it.contains(&None)).flatten().flatten();
            if lone.filter(|&&it| cuts.remove(&self.0[it])).count() == 0 {
                let pairs = parts.into_iter().filter_map(|[before, after]| Some([before?, after?])).collect_vec();
                let is_product = |term: Term| matches!(arena.terms.node(term), Node::Binary(Op::Mul, _, factor) if arena.value(factor).is_none());
                opened.extend(pairs.iter().filter(|it| !it.iter().any(|&it| is_product(it))).map(|it| self.0[it[0]]));
                let is_smaller = !pairs.contains(&terms);
                return is_smaller.then(|| Reduction { claim: skeletons.binary(Op::Eq, before, after), pairs });
            }
        }
    }
}
