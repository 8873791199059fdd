//! Puts back the wait states of waits that have gone, where a hazard that the spec lacks could count on them.
//!
//! A compiler counts a wait as a wait state, and then adds no nop, so nothing in the code shows such a hazard. Where two
//! instructions are still neighbours and have come closer, the instructions near them are searched for a pair that
//! could form one. If there is such a pair, a nop restores the distance.

use crate::analysis::context::Context;
use crate::analysis::facts::nop;
use rustc_hash::FxHashMap;
use std::ops::Range;
use waitless_ir::{Class, Function, Graph, Inst, Rules, Trait};

/// The place between two instructions that compute, by its block and their origins. A block's ends have none.
type Gap = (usize, Option<u32>, Option<u32>);

fn wait_states(inst: &Inst, rules: &Rules) -> i64 {
    rules.meaning(inst).value(Class::WaitStates)
}

/// Each gap of a function, with the indices of its fillers.
fn gaps<'f>(function: &'f Function, rules: &'f Rules) -> impl Iterator<Item = (Gap, Range<usize>)> + 'f {
    function.blocks.iter().enumerate().flat_map(move |(number, block)| {
        let computes = move |&at: &usize| {
            !waitless_verify::validate::keep::is_filler(&function.insts[at], rules)
                && !function.insts[at].is(Trait::Meta)
        };
        let (mut previous, mut start) = (None, block.insts.start);
        block.insts.clone().filter(computes).map(Some).chain([None]).map(move |at| {
            let (next, end) =
                (at.map(|at| function.insts[at].origin.unwrap_or(u32::MAX)), at.unwrap_or(block.insts.end));
            ((number, std::mem::replace(&mut previous, next), next), std::mem::replace(&mut start, end + 1)..end)
        })
    })
}

/// The wait states in each gap of the input that has some.
#[derive(Default)]
pub(crate) struct Distances(FxHashMap<Gap, i64>);

impl Distances {
    pub fn of(function: &Function, rules: &Rules) -> Distances {
        let length = |range: Range<usize>| function.insts[range].iter().map(|inst| wait_states(inst, rules)).sum();
        Distances(
            gaps(function, rules).filter(|it| !it.1.is_empty()).map(|(gap, range)| (gap, length(range))).collect(),
        )
    }

    /// The function with a nop in each gap that has shrunk between two instructions which could form a hazard.
    pub fn restored(&self, function: Function, context: &Context) -> Function {
        let (rules, graph) = (context.rules, function.graph());
        let mut added: FxHashMap<(usize, usize), i64> = FxHashMap::default();
        for (gap, range) in gaps(&function, rules) {
            let length: i64 = function.insts[range.clone()].iter().map(|inst| wait_states(inst, rules)).sum();
            let lost = self.0.get(&gap).map_or(0, |old| old - length);
            if lost > 0 && is_suspect(&function, &graph, gap.0, range.clone(), length, context) {
                added.insert((gap.0, range.end), lost);
            }
        }
        if added.is_empty() {
            return function;
        }
        let longest = rules.meaning(&nop(1)).value(Class::LongestNop).max(1);
        let content = |(number, block): (usize, &waitless_ir::Block)| {
            let mut insts = Vec::new();
            for at in block.insts.start..=block.insts.end {
                let lost = added.get(&(number, at)).copied().unwrap_or(0);
                let line = function.insts[..(at + 1).min(block.insts.end)].last().map_or(0, |it| it.line);
                insts.extend(
                    (1..=lost).rev().step_by(longest as usize).map(|left| nop(left.min(longest)).on_line(line)),
                );
                insts.extend(function.insts[at..block.insts.end].first().cloned());
            }
            insts
        };
        function.with_blocks(function.blocks.iter().enumerate().map(content))
    }
}

/// The instructions within `reach` wait states of a place, each with the least distance to it.
fn near(
    function: &Function,
    graph: &Graph,
    (block, at): (usize, usize),
    is_forward: bool,
    reach: i64,
    rules: &Rules,
) -> Vec<(usize, i64)> {
    let (mut found, mut work, mut least) = (Vec::new(), vec![(block, at, 0)], FxHashMap::default());
    while let Some((block, at, mut distance)) = work.pop() {
        let range = function.blocks[block].insts.clone();
        let ahead = if is_forward {
            itertools::Either::Left(at..range.end)
        } else {
            itertools::Either::Right((range.start..at).rev())
        };
        for index in ahead {
            if distance >= reach {
                break;
            }
            found.push((index, distance));
            distance += wait_states(&function.insts[index], rules);
        }
        for &next in if is_forward { &graph.successors[block] } else { &graph.predecessors[block] } {
            if distance < reach && least.get(&next).is_none_or(|&known| distance < known) {
                least.insert(next, distance);
                let range = &function.blocks[next].insts;
                work.push((next, if is_forward { range.start } else { range.end }, distance));
            }
        }
    }
    found
}

/// Whether a hazard could span a gap of this length.
fn is_suspect(
    function: &Function,
    graph: &Graph,
    block: usize,
    gap: Range<usize>,
    length: i64,
    context: &Context,
) -> bool {
    let rules = context.rules;
    let reach = rules.meaning(&nop(1)).value(Class::LongestHazard) - length;
    let later = near(function, graph, (block, gap.end), true, reach, rules);
    near(function, graph, (block, gap.start), false, reach, rules).into_iter().any(|(first, before)| {
        let (producer, facts) = (&function.insts[first], context.classifier.facts(&function.insts[first]));
        let in_reach = later.iter().filter(|it| before + length + it.1 < facts.suspect_distance.into());
        in_reach.into_iter().any(|&(second, after)| {
            let (consumer, other) = (&function.insts[second], context.classifier.facts(&function.insts[second]));
            let meets = |written: &Inst, used: &Inst| {
                written.writes().any(|reg| used.reads().chain(used.writes()).any(|it| it.overlaps(reg)))
            };
            let is_one_pipeline = facts.pipeline != 0 && facts.pipeline == other.pipeline;
            // Accesses in a row form a clause, and a counter sees to the results of any access.
            let forms_clause = is_one_pipeline && facts.is_access && before + length + after == 0;
            let shares = !facts.is_access && meets(producer, consumer)
                || meets(consumer, producer) && (facts.is_access || facts.pipeline == 0);
            !facts.is_filler
                && !other.is_filler
                && (forms_clause || !is_one_pipeline && shares || facts.pipeline == 0 && other.pipeline == 0)
        })
    })
}
