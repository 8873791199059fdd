//! Which registers may differ between waves because of their ids.
//!
//! Ids flow through data, and through control: where waves that have taken a branch differently come together again,
//! all that was written on the way may differ. Terms show the first kind themselves as long as formulas apply, but not
//! the second, which is therefore also kept apart.

use super::program::{Program, Words, changed, is_of};
use smallvec::SmallVec;
use std::collections::BTreeSet;
use waitless_ir::{Graph, Inst, Reg, Rules, Trait};

/// The registers that depend on ids in any way, and those that do through control.
type State = [Words; 2];

#[derive(Default)]
pub struct Taint {
    /// Whether each instruction's results may depend on ids.
    pub results: Vec<bool>,
    /// The registers that depend on ids through control at the start of each block.
    pub parted: Vec<Words>,
    /// Whether the branch of each block tests such a register.
    pub tests_parted: Vec<bool>,
}

/// Each block's immediate post-dominator, if it has one.
fn post_dominators(graph: &Graph) -> Vec<Option<usize>> {
    let ends = graph.order.iter().filter(|&&block| graph.successors[block].is_empty()).map(|block| block + 1).collect();
    let backward = graph.predecessors.iter().map(|from| from.iter().map(|block| block + 1).collect());
    let parents = Graph::new([ends].into_iter().chain(backward).collect()).dominators();
    parents[1..].iter().map(|&parent| (1..usize::MAX).contains(&parent).then(|| parent - 1)).collect()
}

/// The blocks that can be reached from `start` before `end`.
fn reached(graph: &Graph, start: usize, end: Option<usize>) -> BTreeSet<usize> {
    let (mut found, mut work) = (BTreeSet::new(), vec![start]);
    while let Some(block) = work.pop() {
        if Some(block) != end && found.insert(block) {
            work.extend(&graph.successors[block]);
        }
    }
    found
}

fn reads(inst: &Inst, tainted: &Words, rules: &Rules) -> bool {
    // To a vector instruction, EXEC only says which lanes get the result.
    let is_data = || inst.is(Trait::Branch) || inst.is(Trait::Salu) && !is_of("masks_with_exec", inst, rules);
    inst.reads().any(|reg| tainted.meets(reg) && (!reg.overlaps(Reg::EXEC) || is_data()))
}

impl Taint {
    /// Follows the ids through a program; through control only `across_waves`.
    pub fn new(program: &Program, rules: &Rules, across_waves: bool) -> Taint {
        let (function, graph, count) = (&program.function, &program.graph, program.function.blocks.len());
        let mut start = Words::default();
        start.set(Reg::VECTORS, true);
        for word in Reg::SCALARS.word_range().map(|word| Reg::words(word, 1)) {
            let entry = program.formulas.get(&format!("entry_{word}"), rules);
            let has_id = entry.is_some_and(|it| program.formulas.mentions(&it, "wave", rules, 0));
            start.set(word, has_id || function.launch.may_hold_wave_id(word));
        }
        let written = |block: usize| {
            let mut words = Words::default();
            function.insts[function.blocks[block].insts.clone()]
                .iter()
                .flat_map(changed)
                .for_each(|it| words.set(it, true));
            words
        };
        let (written, ends): (Vec<Words>, _) =
            if across_waves { ((0..count).map(written).collect(), post_dominators(graph)) } else { Default::default() };
        let (mut joined, mut followed) = (vec![Words::default(); count], BTreeSet::new());
        loop {
            let (taint, parting) = Taint::flow(program, rules, start, &joined);
            let new: Vec<usize> = parting.into_iter().filter(|&it| across_waves && followed.insert(it)).collect();
            if new.is_empty() {
                return taint;
            }
            for block in new {
                let arms: SmallVec<[_; 2]> =
                    graph.successors[block].iter().map(|&next| reached(graph, next, ends[block])).collect();
                let mut words = Words::default();
                arms.iter().flatten().for_each(|&it| _ = words.add(&written[it]));
                let is_shared = |it: &usize| arms.iter().filter(|arm| arm.contains(it)).count() > 1;
                let joins =
                    arms.iter().flatten().copied().filter(|it| graph.predecessors[*it].len() > 1 && is_shared(it));
                joins.chain(ends[block]).for_each(|it| _ = joined[it].add(&words));
            }
        }
    }

    /// The taint if each block adds what has been `joined` there, and the blocks at whose end waves may part.
    fn flow(program: &Program, rules: &Rules, start: Words, joined: &[Words]) -> (Taint, BTreeSet<usize>) {
        let (function, mut parting) = (&program.function, BTreeSet::new());
        let mut taint = Taint {
            results: vec![false; function.insts.len()],
            parted: joined.to_vec(),
            tests_parted: vec![false; joined.len()],
        };
        let flow = |block: usize, before: &State| {
            let mut state = *before;
            state.iter_mut().for_each(|words| _ = words.add(&joined[block]));
            taint.parted[block] = state[1];
            let mut last = [false; 2];
            for at in function.blocks[block].insts.clone() {
                let inst = &function.insts[at];
                last = [0, 1].map(|kind| reads(inst, &state[kind], rules));
                last[0] |= changed(inst).next().is_some() && is_of("differs_by_wave", inst, rules);
                taint.results[at] = last[0];
                for (words, is_tainted) in state.iter_mut().zip(last) {
                    changed(inst)
                        .filter(|reg| is_tainted || program.replaces(at, *reg))
                        .for_each(|reg| words.set(reg, is_tainted));
                }
            }
            taint.tests_parted[block] = last[1];
            parting.extend((last[0] && program.graph.successors[block].len() > 1).then_some(block));
            state
        };
        let join = |known: &mut State, more: &State| known[0].add(&more[0]) | known[1].add(&more[1]);
        program.graph.solve([start, Words::default()], flow, join);
        (taint, parting)
    }
}
