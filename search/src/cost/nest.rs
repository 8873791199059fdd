//! How the loops of a function nest.

use waitless_ir::{Function, Graph, Loop};

/// The control flow of a function, which no rewrite changes.
pub(crate) struct Nest {
    pub graph: Graph,
    /// Outer loops first.
    pub loops: Vec<Loop>,
    pub parents: Vec<Option<usize>>,
    /// How deep loops nest within each loop.
    pub heights: Vec<usize>,
    /// The innermost loop of each block.
    pub innermost: Vec<Option<usize>>,
    /// The immediate dominator of each block, if the function has a loop.
    pub dominators: Vec<usize>,
}

impl Nest {
    pub fn of(function: &Function) -> Nest {
        let graph = function.graph();
        let (loops, mut innermost, mut parents) = (graph.loops(), vec![None; function.blocks.len()], Vec::new());
        for (at, found) in loops.iter().enumerate() {
            parents.push(innermost[found.header]);
            found.nodes.iter().for_each(|&node| innermost[node] = Some(at));
        }
        let mut heights = vec![0; loops.len()];
        for (at, parent) in parents.iter().enumerate().rev() {
            if let Some(parent) = *parent {
                heights[parent] = usize::max(heights[parent], heights[at] + 1);
            }
        }
        let dominators = if loops.is_empty() { Vec::new() } else { graph.dominators() };
        Nest { graph, loops, parents, heights, innermost, dominators }
    }

    /// The loops around a block, the innermost first.
    pub fn around(&self, block: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(self.innermost[block], |&inner| self.parents[inner])
    }

    /// A block, and then those that dominate it, the nearest first.
    pub fn above(&self, block: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(Some(block), |&below| (below != 0).then(|| self.dominators[below]))
    }

    /// The blocks of a loop in reverse post-order.
    pub fn order(&self, at: usize) -> Vec<usize> {
        let mut order = self.loops[at].nodes.clone();
        order.sort_unstable_by_key(|&node| self.graph.rank[node]);
        order
    }

    /// The blocks outside a loop that lead to its header.
    pub fn entries(&self, at: usize) -> impl Iterator<Item = usize> + '_ {
        let found = &self.loops[at];
        self.graph.predecessors[found.header].iter().copied().filter(|&block| !found.contains(block))
    }
}
