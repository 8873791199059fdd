//! Terms as the formulas give them, and their plain meaning in SMT. Only operations on numbers are worked out.

use super::certificate::{Unfolding, Variable};
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use waitless_ir::semantics::{Builder, Node, Op, Term};
use z3::ast::{BV, Bool};
use z3::{FuncDecl, Sort};

#[derive(Clone, Copy)]
pub(super) struct Entry {
    node: Node,
    by_lane: bool,
    pub depth: u32,
}

pub(super) struct Terms {
    lanes: usize,
    pub entries: IndexVec<Term, Entry>,
    known: FxHashMap<Node, Term>,
    variables: Vec<Variable>,
    /// The certifier's own variables, which come behind those of the certificate.
    own: FxHashMap<(usize, Variable), Term>,
}

impl Builder for Terms {
    fn make(&mut self, node: Node) -> Term {
        if let Node::Binary(op, left, right) = node {
            match self.value(left).zip(self.value(right)) {
                Some((left, right)) => return self.constant(op.apply(left, right)),
                None if op == Op::Eq && left == right => return self.constant(1),
                None => {}
            }
        }
        self.known.get(&node).copied().unwrap_or_else(|| self.add(node))
    }

    fn value(&self, term: Term) -> Option<u64> {
        if let Node::Const(value) = self.entries[term].node { Some(value) } else { None }
    }

    fn lanes(&self) -> usize {
        self.lanes
    }
}

impl Terms {
    /// The terms of a certificate, under their numbers there.
    pub fn new(unfolding: &Unfolding, lanes: usize) -> Terms {
        let (entries, known, own) = Default::default();
        let mut terms = Terms { lanes, entries, known, variables: unfolding.variables.clone(), own };
        unfolding.nodes.iter().for_each(|&node| _ = terms.add(node));
        terms
    }

    fn add(&mut self, node: Node) -> Term {
        let parts = || node.parts().into_iter().map(|part| self.entries[part]);
        let by_lane = match node {
            Node::Lane => true,
            Node::Var(number) => self.variables[number].by_lane,
            Node::Ballot(_) => false,
            Node::AtLane(_, lane) => self.entries[lane].by_lane,
            _ => parts().any(|part| part.by_lane),
        };
        let entry = Entry { node, by_lane, depth: parts().map(|part| part.depth + 1).max().unwrap_or(0) };
        *self.known.entry(node).insert_entry(self.entries.push(entry)).get()
    }

    /// A variable that no certificate can name. The same number gives the same one.
    pub fn unknown(&mut self, number: usize, variable: Variable) -> Term {
        self.own.get(&(number, variable)).copied().unwrap_or_else(|| {
            self.variables.push(variable);
            let term = self.add(Node::Var(self.variables.len() - 1));
            *self.own.entry((number, variable)).or_insert(term)
        })
    }

    /// What a ghost variable holds once it has taken a value; none if the term is no variable.
    pub fn taken(&mut self, ghost: Term, mut value: Term) -> Option<Term> {
        let Node::Var(number) = self.entries[ghost].node else { return None };
        let Variable { by_lane, range: [least, most] } = self.variables[number];
        let [least, most] = [least, most].map(|bound| self.constant(bound));
        if self.entries[value].by_lane && !by_lane {
            value = self.make(Node::AtLane(value, least));
        }
        let is_outside = self.is_outside(value, [least, most]);
        Some(self.select(is_outside, least, value))
    }

    pub fn is_outside(&mut self, value: Term, [least, most]: [Term; 2]) -> Term {
        let [is_below, is_above] = [self.binary(Op::Lt, value, least), self.binary(Op::Lt, most, value)];
        self.binary(Op::Or, is_below, is_above)
    }

    /// A term with all the parts that `done` holds replaced at once.
    pub fn replace(&mut self, term: Term, done: &mut FxHashMap<Term, Term>) -> Term {
        done.get(&term).copied().unwrap_or_else(|| {
            let node = self.entries[term].node.map(|part| self.replace(part, done));
            *done.entry(term).or_insert(self.make(node))
        })
    }
}

fn number(value: u64) -> BV {
    BV::from_u64(value, 64)
}

/// Puts terms into SMT. A variable with a value for each lane is a function of the lane.
pub(super) struct Lowering<'t> {
    terms: &'t Terms,
    done: FxHashMap<(Term, Option<BV>), BV>,
    pub symbols: Vec<FuncDecl>,
}

impl<'t> Lowering<'t> {
    pub fn new(terms: &'t Terms) -> Self {
        Lowering { terms, done: FxHashMap::default(), symbols: Vec::new() }
    }

    fn symbol(&mut self, name: &str, [least, most]: [u64; 2], lane: Option<&BV>) -> BV {
        let (width, word) = ((64 - most.leading_zeros()).max(1), Sort::bitvector(64));
        let name = format!("{name}.{width}{}", if lane.is_some() { ".lanes" } else { "" });
        let symbol = FuncDecl::new(name, Vec::from_iter(lane.map(|_| &word)).as_slice(), &Sort::bitvector(width));
        let value =
            symbol.apply(&Vec::from_iter(lane.map(|it| it as _))).as_bv().expect("a bit-vector").zero_ext(64 - width);
        self.symbols.push(symbol);
        (value.bvult(number(least)) | value.bvugt(number(most))).ite(&number(least), &value)
    }

    /// Says that a term is not 0 in some lane of some wave.
    pub fn holds(&mut self, term: Term) -> Bool {
        let lane = self.symbol("lane", [0, self.terms.lanes as u64 - 1], None);
        self.value(term, &lane).eq(number(0)).not()
    }

    fn value(&mut self, term: Term, lane: &BV) -> BV {
        let Entry { node, by_lane, .. } = self.terms.entries[term];
        let key = (term, by_lane.then(|| lane.clone()));
        if let Some(known) = self.done.get(&key) {
            return known.clone();
        }
        let value = match node {
            Node::Const(value) => number(value),
            Node::Lane => lane.clone(),
            Node::Wave => self.symbol("wave", [0, 31], None),
            Node::Var(id) => {
                self.symbol(&format!("value{id}"), self.terms.variables[id].range, by_lane.then_some(lane))
            }
            Node::Binary(op, left, right) => apply(op, self.value(left, lane), self.value(right, lane)),
            Node::Select(condition, then, otherwise) => {
                self.value(condition, lane).eq(number(0)).ite(&self.value(otherwise, lane), &self.value(then, lane))
            }
            Node::Ballot(bit) => {
                let bits = (0..self.terms.lanes as u64).map(|lane| self.value(bit, &number(lane)).extract(0, 0));
                let mask = bits.reduce(|lower, bit| bit.concat(lower)).expect("a wave has lanes");
                mask.zero_ext(64 - mask.get_size())
            }
            Node::AtLane(value, from) => {
                let from = self.value(from, lane).bvand(number(self.terms.lanes as u64 - 1));
                self.value(value, &from)
            }
        };
        self.done.entry(key).or_insert(value).clone()
    }
}

fn apply(op: Op, left: BV, right: BV) -> BV {
    match op {
        Op::Add => left.bvadd(right),
        Op::Sub => left.bvsub(right),
        Op::Mul => left.bvmul(right),
        Op::And => left.bvand(right),
        Op::Or => left.bvor(right),
        Op::Xor => left.bvxor(right),
        Op::Shl => left.bvshl(right),
        Op::Shr => left.bvlshr(right),
        Op::Eq => left.eq(right).ite(&number(1), &number(0)),
        Op::Lt => left.bvult(right).ite(&number(1), &number(0)),
    }
}
