//! The loads with which a wave waits for a flag or a lock. Assembly does not mark them, but they decide when a small loop
//! without a barrier is left, and read the same place on each trip.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use waitless_ir::{Class, Field, Function, Graph, Reg, Rules, Trait};

/// The most instructions of a loop that spins.
const LARGEST_SPIN: usize = 96;

/// Whether the result of a load goes into a branch among some instructions that follow it.
fn steers(
    function: &Function,
    load: usize,
    later: impl Iterator<Item = usize>,
    counts: impl Fn(usize) -> bool,
) -> bool {
    let mut carriers: FxHashSet<u16> = function.insts[load].writes().flat_map(Reg::word_range).collect();
    for at in later {
        let inst = &function.insts[at];
        let is_fed = inst.reads().flat_map(Reg::word_range).any(|it| carriers.contains(&it));
        if is_fed && inst.is(Trait::Branch) && counts(at) {
            return true;
        }
        for word in inst.writes().flat_map(Reg::word_range) {
            _ = if is_fed { carriers.insert(word) } else { carriers.remove(&word) };
        }
    }
    false
}

pub fn polls(function: &Function, rules: &Rules, graph: &Graph) -> FxHashSet<usize> {
    let (insts, mut found) = (|block: usize| function.blocks[block].insts.clone(), FxHashSet::default());
    let is_load = |&at: &usize| function.insts[at].is(Trait::Loads) && function.insts[at].writes().next().is_some();
    found.extend(
        (0..function.insts.len())
            .filter(is_load)
            .filter(|&at| function.insts[at].memory.is_some() && rules.meaning(&function.insts[at]).is(Class::Polls)),
    );
    for spin in graph.loops() {
        let body = spin.nodes.iter().copied().sorted_by_key(|&it| graph.rank[it]).flat_map(insts).collect_vec();
        if body.len() > LARGEST_SPIN || body.iter().any(|&at| rules.meaning(&function.insts[at]).is(Class::Barrier)) {
            continue;
        }
        // A constant or a copy may be made anew on each trip.
        let moves = |reg: Reg| {
            let mut writers =
                body.iter().map(|&at| &function.insts[at]).filter(|it| it.writes().any(|it| it.overlaps(reg)));
            writers.any(|it| !rules.meaning(it).is(Class::Moves))
        };
        let leaves = |at: usize| graph.successors[function.block_of(at)].iter().any(|&it| !spin.contains(it));
        let is_poll = |&(place, at): &(usize, &usize)| {
            let address = [Field::Addr, Field::Vaddr, Field::Saddr, Field::Sbase].map(|it| function.insts[*at].reg(it));
            let around = body.iter().copied().cycle().skip(place + 1).take(2 * body.len());
            is_load(at)
                && !address.into_iter().flatten().any(moves)
                && steers(function, *at, around.filter(|it| it != at), leaves)
        };
        let own = body.iter().enumerate().filter(is_poll).map(|(_, &at)| at).collect_vec();
        // A compiler may make the first test before the loop.
        let before = graph.predecessors[spin.header].iter().filter(|&&it| !spin.contains(it));
        for block in before.flat_map(|&it| graph.predecessors[it].iter().copied().chain([it])) {
            let is_like = |at: &usize| own.iter().any(|&it| function.insts[it].opcode == function.insts[*at].opcode);
            found.extend(
                insts(block).filter(is_like).filter(|&at| steers(function, at, at + 1..insts(block).end, |_| true)),
            );
        }
        found.extend(own);
    }
    found
}
