//! Order, dominators and loops of a control-flow graph whose entry is node 0.

use smallvec::SmallVec;

/// A loop: the nodes that lie on a cycle through `header` and below it in the depth-first tree.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The target of its back edges.
    pub header: usize,
    /// Its nodes, the header included, sorted.
    pub nodes: Vec<usize>,
    /// Whether control can enter it only through the header.
    pub is_natural: bool,
}

impl Loop {
    /// Whether a node is in the loop.
    pub fn contains(&self, node: usize) -> bool {
        self.nodes.binary_search(&node).is_ok()
    }
}

/// A directed graph. Nodes that the entry does not reach are in no order and no loop.
#[derive(Clone, Debug)]
pub struct Graph {
    /// Where each node leads.
    pub successors: Vec<SmallVec<[usize; 2]>>,
    /// The reachable nodes that lead to each node.
    pub predecessors: Vec<SmallVec<[usize; 2]>>,
    /// The reachable nodes in reverse post-order.
    pub order: Vec<usize>,
    /// Each node's place in `order`, or `usize::MAX`.
    pub rank: Vec<usize>,
    /// When the depth-first search entered each node.
    entered: Vec<usize>,
}

impl Graph {
    /// Orders a graph given by each node's successors.
    pub fn new(successors: Vec<SmallVec<[usize; 2]>>) -> Graph {
        let count = successors.len();
        let (mut entered, mut order) = (vec![usize::MAX; count], Vec::with_capacity(count));
        let mut stack: Vec<(usize, usize)> = if count > 0 { vec![(0, 0)] } else { vec![] };
        let mut clock = 0;
        while let Some((node, next)) = stack.pop() {
            if next == 0 {
                (entered[node], clock) = (clock, clock + 1);
            }
            match successors[node].get(next) {
                None => order.push(node),
                Some(&child) => {
                    stack.push((node, next + 1));
                    if entered[child] == usize::MAX {
                        stack.push((child, 0));
                    }
                }
            }
        }
        order.reverse();
        let (mut rank, mut predecessors) = (vec![usize::MAX; count], vec![SmallVec::new(); count]);
        for (place, &node) in order.iter().enumerate() {
            rank[node] = place;
            successors[node].iter().for_each(|&next| predecessors[next].push(node));
        }
        Graph { successors, predecessors, order, rank, entered }
    }

    /// Whether an edge closes a cycle.
    pub fn is_back_edge(&self, from: usize, to: usize) -> bool {
        self.rank[to] <= self.rank[from]
    }

    /// The loops, outer ones first. Every cycle passes through the header of a loop that holds all of it.
    pub fn loops(&self) -> Vec<Loop> {
        let mut seen = vec![usize::MAX; self.rank.len()];
        let mut loops = Vec::new();
        for &header in &self.order {
            let latches = self.predecessors[header].iter().filter(|&&from| self.is_back_edge(from, header));
            let mut work: Vec<usize> = latches.copied().collect();
            if work.is_empty() {
                continue;
            }
            seen[header] = header;
            let mut found = Loop { header, nodes: vec![header], is_natural: true };
            while let Some(node) = work.pop() {
                let below_header = self.entered[node] >= self.entered[header] && self.rank[node] >= self.rank[header];
                found.is_natural &= below_header;
                if below_header && seen[node] != header {
                    seen[node] = header;
                    found.nodes.push(node);
                    work.extend(&self.predecessors[node]);
                }
            }
            found.nodes.sort_unstable();
            loops.push(found);
        }
        loops
    }

    /// Each reachable node's immediate dominator; the entry's is itself.
    pub fn dominators(&self) -> Vec<usize> {
        let mut parent = vec![usize::MAX; self.rank.len()];
        self.order.first().into_iter().for_each(|&entry| parent[entry] = entry);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &node in self.order.iter().skip(1) {
                let meet = |mut left: usize, mut right: usize| {
                    while left != right {
                        let later = if self.rank[left] > self.rank[right] { &mut left } else { &mut right };
                        *later = parent[*later];
                    }
                    left
                };
                let known = self.predecessors[node].iter().copied().filter(|&from| parent[from] != usize::MAX);
                let found = known.reduce(meet).unwrap_or(0);
                changed |= std::mem::replace(&mut parent[node], found) != found;
            }
        }
        parent
    }

    /// Finds a fixed point of a forward analysis. `flow` gives the state after a node, and `join` merges a state
    /// into another and says whether that changed it. Returns the state before each reachable node.
    pub fn solve<S: Clone>(
        &self,
        entry: S,
        mut flow: impl FnMut(usize, &S) -> S,
        mut join: impl FnMut(&mut S, &S) -> bool,
    ) -> Vec<Option<S>> {
        let mut before: Vec<Option<S>> = vec![None; self.rank.len()];
        let mut work = std::collections::BTreeSet::new();
        if let Some(first) = before.first_mut() {
            *first = Some(entry);
            work.insert(0);
        }
        while let Some(place) = work.pop_first() {
            let node = self.order[place];
            let Some(state) = &before[node] else { continue };
            let after = flow(node, state);
            for &next in &self.successors[node] {
                let changed = match &mut before[next] {
                    Some(known) => join(known, &after),
                    unknown => unknown.replace(after.clone()).is_none(),
                };
                if changed {
                    work.insert(self.rank[next]);
                }
            }
        }
        before
    }
}
