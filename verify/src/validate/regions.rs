//! Pairs the control flow of the two programs.
//!
//! Where the blocks do not correspond one to one, blocks that do nothing are passed over and blocks that always run
//! together are joined. That allows for waits on edges, and for branches whose sense is turned round.

use crate::reach;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use waitless_ir::{Block, Class, Function, Graph, Loop, Role, Rules};

type Edges = SmallVec<[usize; 2]>;

/// Straight-line code that both programs have.
pub struct Regions {
    /// For each region and side, the indices of its instructions.
    pub insts: Vec<[Vec<usize>; 2]>,
    /// For each region and side, its last block.
    pub last: Vec<[usize; 2]>,
    pub graph: Graph,
    /// The loops, by their headers.
    loops: FxHashMap<usize, Loop>,
    /// For each region, where each of its edges leads, and the instructions that each side passes on the way.
    edges: Vec<Vec<(usize, [Vec<usize>; 2])>>,
}

struct Flow<'f> {
    function: &'f Function,
    /// The successors of each block, with that for a condition that is not zero first.
    edges: Vec<Edges>,
    /// The instructions of the blocks that each of those edges passes over.
    passed: Vec<Vec<Vec<usize>>>,
    /// Whether a block always runs straight after its only predecessor, which has no other successor.
    continues: Vec<bool>,
}

impl<'f> Flow<'f> {
    fn new(function: &'f Function, rules: &Rules, simplify: bool) -> Self {
        let ordered = |block: &Block| {
            let mut edges: Edges = block.taken.into_iter().collect();
            edges.extend(block.successors.iter().copied().filter(|&it| Some(it) != block.taken));
            let last = function.insts[block.insts.clone()].last();
            if last.is_some_and(|it| rules.meaning(it).is(Class::BranchTest)) {
                edges.resize(2, edges.first().copied().unwrap_or(0));
            }
            if last.is_some_and(|it| rules.meaning(it).is(Class::BranchesOnZero)) {
                edges.reverse();
            }
            edges
        };
        let mut edges: Vec<Edges> = function.blocks.iter().map(ordered).collect();
        let mut continues = vec![false; edges.len()];
        let mut passed: Vec<Vec<Vec<usize>>> = edges.iter().map(|it| vec![Vec::new(); it.len()]).collect();
        if simplify {
            let is_idle = |inst: &waitless_ir::Inst| {
                let meaning = rules.meaning(inst);
                meaning.is(Class::NoEffect) && inst.listed.is_empty() && meaning.value(Class::NewBanks) < 0
            };
            let passes_on = |(block, edges): (&Block, &Edges)| {
                (edges.len() == 1 && function.insts[block.insts.clone()].iter().all(is_idle)).then(|| edges[0])
            };
            let onward: Vec<Option<usize>> = function.blocks.iter().zip(&edges).map(passes_on).collect();
            for (edge, passed) in edges.iter_mut().flatten().zip(passed.iter_mut().flatten()) {
                let mut seen = Vec::new();
                while let Some(next) = onward[*edge].filter(|_| !seen.contains(edge)) {
                    passed.extend(function.blocks[*edge].insts.clone());
                    seen.push(std::mem::replace(edge, next));
                }
            }
            let graph = Graph::new(edges.clone());
            for (block, from) in graph.predecessors.iter().enumerate().skip(1) {
                continues[block] = matches!(from[..], [from] if edges[from].len() == 1);
            }
        }
        Flow { function, edges, passed, continues }
    }

    /// The instructions of the region that starts at a block, and its last block.
    fn region(&self, mut block: usize) -> (Vec<usize>, usize) {
        let mut insts: Vec<usize> = self.function.blocks[block].insts.clone().collect();
        while let [next] = self.edges[block][..]
            && self.continues[next]
        {
            insts.extend(&self.passed[block][0]);
            block = next;
            insts.extend(self.function.blocks[block].insts.clone());
        }
        (insts, block)
    }
}

/// Why the control flow could not be paired.
pub enum Mismatch {
    /// Both programs have the same blocks, but this one's branch leads elsewhere.
    Retargeted([usize; 2]),
    /// These blocks end differently.
    Unlike([usize; 2]),
}

impl Regions {
    pub fn pair(functions: [&Function; 2], rules: &Rules) -> Result<Regions, Mismatch> {
        let attempt = |simplify| Regions::walk(functions.map(|it| Flow::new(it, rules, simplify)));
        // A PHI names its predecessors, which must then stay as they are.
        let has_phis = functions.iter().any(|it| it.insts.iter().any(|inst| inst.plays(Role::Phi)));
        let direct = attempt(false);
        let found = if direct.is_ok() || has_phis { direct } else { attempt(true) };
        found.map_err(|blocks| {
            let [before, after] = functions.map(|it| Flow::new(it, rules, false).edges);
            // All but the branch must be the same, or else its condition may have been turned round too.
            let is_kept = |block: usize| {
                let [this, that] = functions
                    .map(|it| it.insts[it.blocks[block].insts.clone()].split_last().map_or(&[][..], |(_, rest)| rest));
                this.len() == that.len() && this.iter().zip(that).all(|(this, that)| this.same_as(that))
            };
            let changed: Vec<usize> = (0..before.len()).filter(|&it| Some(&before[it]) != after.get(it)).collect();
            match changed[..] {
                [block]
                    if before.len() == after.len()
                        && before[block].len() == after[block].len()
                        && (0..before.len()).all(is_kept) =>
                {
                    Mismatch::Retargeted([block; 2])
                }
                _ => Mismatch::Unlike(blocks),
            }
        })
    }

    fn walk(flows: [Flow; 2]) -> Result<Regions, [usize; 2]> {
        let mut numbers = flows.each_ref().map(|it| vec![None; it.edges.len()]);
        let (mut starts, mut insts, mut last, mut successors) = (vec![[0, 0]], Vec::new(), Vec::new(), Vec::new());
        let mut all_edges = Vec::new();
        (numbers[0][0], numbers[1][0]) = (Some(0), Some(0));
        while let Some(&start) = starts.get(insts.len()) {
            let [(before, this), (after, that)] = [0, 1].map(|side| flows[side].region(start[side]));
            let edges = [&flows[0].edges[this], &flows[1].edges[that]];
            if edges[0].len() != edges[1].len() {
                return Err([this, that]);
            }
            let mut next = Edges::new();
            for (&left, &right) in edges[0].iter().zip(edges[1]) {
                if numbers[0][left] != numbers[1][right] {
                    return Err([this, that]);
                }
                if numbers[0][left].is_none() {
                    (numbers[0][left], numbers[1][right]) = (Some(starts.len()), Some(starts.len()));
                    starts.push([left, right]);
                }
                next.extend(numbers[0][left]);
            }
            let passed = |at: usize| [flows[0].passed[this][at].clone(), flows[1].passed[that][at].clone()];
            all_edges.push(next.iter().enumerate().map(|(at, &to)| (to, passed(at))).collect());
            next.dedup();
            insts.push([before, after]);
            last.push([this, that]);
            successors.push(next);
        }
        let graph = Graph::new(successors);
        let loops = graph.loops().into_iter().rev().map(|it| (it.header, it)).collect();
        Ok(Regions { insts, last, graph, loops, edges: all_edges })
    }

    /// The loop that a region heads.
    pub fn headed_by(&self, region: usize) -> Option<&Loop> {
        self.loops.get(&region)
    }

    pub fn is_in_loop(&self, region: usize) -> bool {
        self.loops.values().any(|it| !it.is_natural || it.contains(region))
    }

    /// One side as a function whose blocks match the other side's, and the index that each instruction had.
    pub fn aligned(&self, function: &Function, side: usize) -> (Function, Vec<usize>) {
        let (mut blocks, mut indices, mut on_edges) = (Vec::new(), Vec::new(), Vec::new());
        let mut push = |insts: &[usize], successors: Edges| {
            blocks.push(Block::new(indices.len()..indices.len() + insts.len(), successors));
            indices.extend(insts);
        };
        for (insts, edges) in self.insts.iter().zip(&self.edges) {
            let mut successors = Edges::new();
            for edge @ (to, passed) in edges {
                let is_direct = passed.iter().all(Vec::is_empty);
                successors.push(if is_direct { *to } else { self.insts.len() + on_edges.len() });
                on_edges.extend((!is_direct).then_some(edge));
            }
            push(&insts[side], successors);
        }
        on_edges.into_iter().for_each(|(to, passed)| push(&passed[side], [*to].into_iter().collect()));
        for (block, last) in blocks.iter_mut().zip(&self.last) {
            block.exit = function.blocks[last[side]].exit;
        }
        let insts = indices.iter().map(|&it: &usize| function.insts[it].clone()).collect();
        (Function { insts, blocks, ..function.with_blocks([]) }, indices)
    }

    /// Whether two regions run alternately, so that each runs exactly as often as the other.
    pub fn run_alike(&self, this: usize, that: usize) -> bool {
        let [first, second] = if self.graph.rank[this] < self.graph.rank[that] { [this, that] } else { [that, this] };
        let successors = &self.graph.successors;
        let onward = reach::blocks(successors, &successors[first], Some(second));
        let finds_second = |starts: &[usize]| reach::blocks(successors, starts, Some(first)).contains(&second);
        let escapes = onward.iter().any(|&region| successors[region].is_empty());
        !escapes && !onward.contains(&first) && !finds_second(&[0]) && !finds_second(&successors[second])
    }
}
