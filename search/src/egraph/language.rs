//! The nodes of the e-graph.

use crate::egraph::facts::Analysis;
use egg::Id;
use smallvec::SmallVec;
use waitless_ir::rewrite::Operation;

pub(crate) type EGraph = egg::EGraph<Node, Analysis>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Head {
    /// What rules can speak of.
    Known(Operation),
    /// A function of its children of which only its number is known, such as a floating-point operation. Without
    /// children, it is a value from outside.
    Opaque(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Node {
    pub head: Head,
    pub children: SmallVec<[Id; 4]>,
}

impl Node {
    pub fn new(operation: Operation, children: &[Id]) -> Node {
        Node { head: Head::Known(operation), children: children.into() }
    }

    pub fn number(value: u64) -> Node {
        Node::new(Operation::Number(value), &[])
    }

    pub fn is(&self, operation: Operation) -> bool {
        self.head == Head::Known(operation)
    }
}

impl egg::Language for Node {
    type Discriminant = Head;

    fn discriminant(&self) -> Head {
        self.head
    }

    fn matches(&self, other: &Node) -> bool {
        self.head == other.head && self.children.len() == other.children.len()
    }

    fn children(&self) -> &[Id] {
        &self.children
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.children
    }
}
