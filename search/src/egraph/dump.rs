//! An e-graph in the format of egraph-serialize, which extraction-gym and egglog's viewers read.

use crate::egraph::language::{EGraph, Head};
use egg::Id;
use egraph_serialize::{ClassId, Cost, NodeId};
use itertools::Itertools;
use waitless_ir::rewrite::Operation;

/// An instruction costs 1. A value from outside, a constant and what only names other values cost nothing. Any other
/// operation costs so much that an extractor avoids it, as no instruction does it.
fn cost(head: Head, has_children: bool) -> u16 {
    use Operation::{High, Low, Machine, Number, Offset, Offset64, Pair, ScalarBase, Slice, Span, Span64, Spans, Word};
    match head {
        Head::Opaque(_) => has_children.into(),
        Head::Known(Machine { .. } | Span | Span64 | Spans) => 1,
        Head::Known(Number(_) | Pair | Low | High | Slice | Word | Offset | Offset64 | ScalarBase) => 0,
        Head::Known(_) => 1000,
    }
}

pub(crate) fn serialized(egraph: &EGraph, roots: impl Iterator<Item = Id>) -> egraph_serialize::EGraph {
    let mut dump = egraph_serialize::EGraph::default();
    let name = |class: Id, at: usize| NodeId::from(format!("{}.{at}", egraph.find(class)));
    for class in egraph.classes().sorted_by_key(|it| it.id) {
        for (at, node) in class.nodes.iter().enumerate() {
            let op = match node.head {
                Head::Known(operation) => operation.to_string(),
                Head::Opaque(number) => egraph.analysis.opaque[number as usize].0.clone(),
            };
            let children = node.children.iter().map(|&child| name(child, 0)).collect();
            let (eclass, cost) =
                (ClassId::from(class.id.to_string()), Cost::from(cost(node.head, !node.children.is_empty())));
            dump.add_node(name(class.id, at), egraph_serialize::Node { op, children, eclass, cost, subsumed: false });
        }
    }
    dump.root_eclasses = roots.map(|it| egraph.find(it)).unique().map(|it| it.to_string().into()).collect();
    dump
}
