//! Where each variable is live.

use crate::analysis::draft::{Draft, VariableId};
use crate::analysis::variables::Variables;
use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A moment of the code. Each block has one for its start, two for each draft, in which that reads and writes, and
/// one for its end.
pub(crate) type Moment = u32;

/// The first and the last moment of a stretch within one block.
pub(crate) type Stretch = (Moment, Moment);

pub(crate) struct Ranges {
    /// For each variable, the stretches in which it needs its register, in their order.
    pub of: IndexVec<VariableId, SmallVec<[Stretch; 2]>>,
    /// For each block, the same stretches with their variables.
    pub in_blocks: Vec<Vec<(VariableId, Stretch)>>,
    /// The start of each block, and then what comes after the last.
    starts: Vec<Moment>,
}

impl Ranges {
    /// The ranges in a function as it is written.
    pub fn as_written(variables: &Variables) -> Ranges {
        let blocks = variables.needs.function.blocks.iter();
        let code: Vec<Vec<&Draft>> = blocks.map(|it| variables.drafts[it.insts.clone()].iter().collect()).collect();
        Ranges::new(&code, variables, variables.all.len())
    }

    /// The ranges of `count` variables in other code for the same blocks.
    pub fn new(code: &[Vec<&Draft>], variables: &Variables, count: usize) -> Ranges {
        let mut ranges = Ranges { of: index_vec![SmallVec::new(); count], in_blocks: Vec::new(), starts: vec![0] };
        for (block, (drafts, live)) in code.iter().zip(live_at_ends(code, variables, count)).enumerate() {
            ranges.starts.push(ranges.starts[block] + 2 * drafts.len() as Moment + 2);
            let (start, end) = ranges.block(block);
            let (mut open, mut found): (FxHashMap<_, _>, _) =
                (live.into_iter().map(|it| (it, end)).collect(), Vec::new());
            for (at, draft) in drafts.iter().enumerate().rev() {
                let read = ranges.read(block, at);
                for variable in draft.variables(true) {
                    found.push((variable, (read + 1, open.remove(&variable).unwrap_or(read + 1))));
                }
                let late = draft.read_late().map(|it| (it, read + 1));
                for (variable, last) in
                    late.chain(draft.variables(false).chain(draft.unseen.iter().copied()).map(|it| (it, read)))
                {
                    open.entry(variable).or_insert(last);
                }
            }
            found.extend(open.into_iter().map(|(variable, last)| (variable, (start, last))));
            found.sort_unstable_by_key(|&(variable, stretch)| (stretch, variable));
            found.iter().for_each(|&(variable, stretch)| ranges.of[variable].push(stretch));
            ranges.in_blocks.push(found);
        }
        ranges
    }

    pub fn block(&self, block: usize) -> Stretch {
        (self.starts[block], self.starts[block + 1] - 1)
    }

    pub fn is_start(&self, moment: Moment) -> bool {
        self.starts.binary_search(&moment).is_ok()
    }

    /// When a draft of a block reads. It writes at the next moment.
    pub fn read(&self, block: usize, at: usize) -> Moment {
        self.starts[block] + 1 + 2 * at as Moment
    }

    /// The variables that are live at a moment of a block.
    pub fn live(&self, block: usize, moment: Moment) -> impl Iterator<Item = VariableId> + '_ {
        self.in_blocks[block].iter().filter(move |(_, (first, last))| (first..=last).contains(&&moment)).map(|it| it.0)
    }
}

/// Follows each variable back from the blocks that read it before they write it.
fn live_at_ends(code: &[Vec<&Draft>], variables: &Variables, count: usize) -> Vec<Vec<VariableId>> {
    let [mut exposed, mut written]: [IndexVec<VariableId, SmallVec<[usize; 2]>>; 2] =
        [(); 2].map(|()| index_vec![SmallVec::new(); count]);
    for (block, drafts) in code.iter().enumerate() {
        let reads = drafts
            .iter()
            .map(|it| (it.variables(false).chain(it.unseen.iter().copied()).collect::<Vec<_>>(), Some(it)));
        for (read, draft) in reads.chain([(variables.leaving[block].clone(), None)]) {
            for variable in read.into_iter().filter(|&it| written[it].last() != Some(&block)) {
                if exposed[variable].last() != Some(&block) {
                    exposed[variable].push(block);
                }
            }
            draft.into_iter().flat_map(|it| it.variables(true)).for_each(|variable| written[variable].push(block));
        }
    }
    let (mut ends, predecessors) = (variables.leaving.clone(), &variables.needs.machine.graph.predecessors);
    for (variable, mut work) in exposed.into_iter_enumerated() {
        while let Some(block) = work.pop() {
            for &from in &predecessors[block] {
                if ends[from].last() != Some(&variable) {
                    ends[from].push(variable);
                    work.extend(written[variable].binary_search(&from).is_err().then_some(from));
                }
            }
        }
    }
    ends
}
