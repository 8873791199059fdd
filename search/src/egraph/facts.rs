//! What is known of each class: its bits, and so its alignment; a base and a constant that it is the sum of; whether it
//! is uniform; and which loops change it.
//!
//! The bits come from the formulas of the spec, for opcodes and for the other operations alike.

use crate::egraph::language::{EGraph, Head, Node};
use egg::{DidMerge, Id};
use rustc_hash::FxHashMap;
use waitless_ir::Rules;
use waitless_ir::rewrite::{Operation, Signature, Sort};
use waitless_ir::semantics::{self, WORD};
use waitless_verify::Bounds;

/// The name under which an explanation lists what this analysis has found to be a constant.
const FOLDING: &str = "fold-constants";
/// How many constants are followed back to a base. That ends a cycle of sums.
const MOST_STEPS: u16 = 4096;

/// A value as another plus a constant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sum {
    base: Id,
    constant: u64,
    /// The bits in which that holds.
    mask: u64,
    /// How many additions lie between the two. Of two sums, the one with more has the base that more values share.
    steps: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Facts {
    /// The bits that may be 1, and those that are.
    pub may: u64,
    pub must: u64,
    pub sum: Option<Sum>,
    pub is_uniform: bool,
    /// How deep in loops it changes.
    pub depth: u16,
    /// When the program first has it in registers, by the number of the instruction in the order of lifting.
    pub first: Option<u32>,
    pub is_address: bool,
    /// Whether it is an access whose family has instructions with two runs of words.
    pub is_pairable: bool,
}

impl Facts {
    pub const ANY_WORD: Facts = Facts {
        may: WORD,
        must: 0,
        sum: None,
        is_uniform: false,
        depth: 0,
        first: None,
        is_address: false,
        is_pairable: false,
    };

    pub fn constant(&self) -> Option<u64> {
        (self.may == self.must).then_some(self.must)
    }
}

/// A term that may not be in the e-graph.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub class: Option<Id>,
    pub facts: Facts,
}

impl Term {
    pub fn of(egraph: &EGraph, class: Id) -> Term {
        Term { class: Some(class), facts: egraph[class].data }
    }

    fn sum(&self, mask: u64) -> Option<Sum> {
        self.facts.sum.filter(|it| it.mask == mask).or(self.class.map(|base| Sum { base, constant: 0, mask, steps: 0 }))
    }

    /// How far it lies above another, in the bits of `mask`, if that is a constant.
    pub fn above(&self, other: &Term, mask: u64, egraph: &EGraph) -> Option<u64> {
        let of_sums = || {
            let (this, that) = (self.sum(mask)?, other.sum(mask)?);
            (egraph.find(this.base) == egraph.find(that.base)).then_some((this.constant, that.constant))
        };
        let (this, that) = self.facts.constant().zip(other.facts.constant()).or_else(of_sums)?;
        Some(this.wrapping_sub(that) & mask)
    }
}

#[derive(Default)]
pub(crate) struct Analysis {
    signatures: FxHashMap<Operation, Option<Signature>>,
    /// For each opaque function: what it is, in words, and what is known of its results whatever its arguments are.
    pub opaque: Vec<(String, Facts)>,
}

impl Analysis {
    /// The signature of an operation. This must have been asked for before the operation has a node.
    pub fn learn(&mut self, operation: Operation, rules: &Rules) -> Option<&Signature> {
        self.signatures.entry(operation).or_insert_with(|| operation.signature(rules)).as_ref()
    }

    pub fn signature(&self, operation: Operation) -> Option<&Signature> {
        self.signatures.get(&operation)?.as_ref()
    }
}

fn bounds(signature: &Signature, arguments: &[Term]) -> Bounds {
    let Some(formula) = &signature.formula else {
        return Bounds::of_bits(if signature.result == Sort::Word { WORD } else { u64::MAX }, 0);
    };
    formula.fold(|node, parts: &[Bounds]| match (node, parts) {
        (semantics::Node::Const(value), _) => Bounds::of_bits(value, value),
        (semantics::Node::Var(at), _) if at < arguments.len() => {
            Bounds::of_bits(arguments[at].facts.may, arguments[at].facts.must)
        }
        (semantics::Node::Binary(op, ..), &[left, right]) => match left.value().zip(right.value()) {
            Some((left, right)) => Bounds::of_bits(op.apply(left, right), op.apply(left, right)),
            None => Bounds::of(op, left, right),
        },
        (semantics::Node::Select(..), &[condition, then, otherwise]) => {
            condition.value().map_or(then.union(otherwise), |holds| if holds != 0 { then } else { otherwise })
        }
        _ => Bounds::of_bits(u64::MAX, 0),
    })
}

/// What is known of a head with these arguments.
pub(crate) fn of(egraph: &EGraph, head: Head, arguments: &[Term]) -> Facts {
    let depth = arguments.iter().map(|it| it.facts.depth).max().unwrap_or(0);
    let number = |value: u64| Facts { may: value, must: value, is_uniform: true, ..Facts::ANY_WORD };
    let operation = match head {
        Head::Known(Operation::Number(value)) => return number(value),
        Head::Known(operation) => operation,
        Head::Opaque(at) => {
            let (_, own) = egraph.analysis.opaque[at as usize];
            return Facts { depth: depth.max(own.depth), ..own };
        }
    };
    let mask = if matches!(operation, Operation::Add64 | Operation::Sub64) { u64::MAX } else { WORD };
    let plus = |base: &Term, added: &Term| {
        let (sum, added) =
            (base.sum(mask).filter(|it| it.steps < MOST_STEPS)?, added.facts.constant().filter(|&it| it != 0)?);
        Some(Sum { constant: sum.constant.wrapping_add(added) & mask, steps: sum.steps + 1, ..sum })
    };
    let sum = match (operation, arguments) {
        (Operation::Add | Operation::Add64, [left, right]) => plus(left, right).or_else(|| plus(right, left)),
        (Operation::Sub | Operation::Sub64, [left, right]) => match left.above(right, mask, egraph) {
            Some(distance) => return number(distance),
            None => None,
        },
        _ => None,
    };
    let bounds = egraph.analysis.signature(operation).map_or(Bounds::of_bits(u64::MAX, 0), |it| bounds(it, arguments));
    let is_uniform = arguments.iter().all(|it| it.facts.is_uniform);
    let facts = Facts { may: bounds.may, must: bounds.must, sum, is_uniform, depth, ..Facts::ANY_WORD };
    facts.constant().map_or(facts, number)
}

impl egg::Analysis<Node> for Analysis {
    type Data = Facts;

    fn make(egraph: &mut EGraph, node: &Node, _: Id) -> Facts {
        let arguments: smallvec::SmallVec<[Term; 4]> = node.children.iter().map(|&it| Term::of(egraph, it)).collect();
        of(egraph, node.head, &arguments)
    }

    fn remake(egraph: &mut EGraph, node: &Node, id: Id) -> Facts {
        let facts = Self::make(egraph, node, id);
        Facts { sum: facts.sum.filter(|it| egraph.find(it.base) != egraph.find(id)), ..facts }
    }

    fn merge(&mut self, own: &mut Facts, other: Facts) -> DidMerge {
        let steps = |facts: &Facts| facts.sum.map(|it| it.steps);
        let both = Facts {
            may: own.may & other.may,
            must: own.must | other.must,
            sum: if steps(&other) > steps(own) { other.sum } else { own.sum },
            is_uniform: own.is_uniform || other.is_uniform,
            depth: own.depth.min(other.depth),
            first: own.first.into_iter().chain(other.first).min(),
            is_address: own.is_address || other.is_address,
            is_pairable: own.is_pairable || other.is_pairable,
        };
        DidMerge(std::mem::replace(own, both) != both, other != both)
    }

    fn modify(egraph: &mut EGraph, class: Id) {
        let Some(value) = egraph[class].data.constant() else { return };
        let number = egraph.add_uncanonical(Node::number(value));
        egraph.union_trusted(class, number, FOLDING);
        // No other term of a constant is worth matching.
        egraph[class].nodes.retain(|node| node.is(Operation::Number(value)));
    }
}
