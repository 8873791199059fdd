//! Puts back the wait states of waits that have gone, where a hazard that the spec lacks could count on them.
//!
//! A compiler counts a wait as a wait state, and then adds no nop, so nothing in the code shows such a hazard. Where two
//! instructions are still neighbours and have come closer, the instructions near them are searched for a pair that
//! could form one. If there is such a pair, a nop restores the distance.

use crate::analysis::facts::{Classifier, Motion, nops};
use crate::form::contents;
use itertools::Either;
use rustc_hash::FxHashMap;
use std::ops::Range;
use waitless_ir::{Class, Function, Graph, Inst, Rules, Trait};
use waitless_verify::validate::keep::is_filler;

/// The place between two instructions that compute.
#[derive(PartialEq, Eq, Hash)]
struct Gap {
    block: usize,
    /// The origins of the two. A block's ends have none.
    origins: [Option<u32>; 2],
}

fn wait_states(insts: &[Inst], rules: &Rules) -> i64 {
    insts.iter().map(|inst| rules.meaning(inst).value(Class::WaitStates)).sum()
}

/// Each gap of a function, with the indices of its fillers.
fn gaps<'f>(function: &'f Function, rules: &'f Rules) -> impl Iterator<Item = (Gap, Range<usize>)> + 'f {
    let computes = move |&at: &usize| !is_filler(&function.insts[at], rules) && !function.insts[at].is(Trait::Meta);
    function.blocks.iter().map(|it| &it.insts).enumerate().flat_map(move |(block, range)| {
        let (mut previous, mut start) = (None, range.start);
        range.clone().filter(computes).map(Some).chain([None]).map(move |at| {
            let (next, end) = (at.map(|at| function.insts[at].origin.unwrap_or(u32::MAX)), at.unwrap_or(range.end));
            let origins = [std::mem::replace(&mut previous, next), next];
            (Gap { block, origins }, std::mem::replace(&mut start, end + 1)..end)
        })
    })
}

/// The wait states in each gap of the input that has some.
#[derive(Default)]
pub(crate) struct Distances(FxHashMap<Gap, i64>);

impl Distances {
    pub fn of(function: &Function, rules: &Rules) -> Distances {
        let filled = gaps(function, rules).filter(|(_, range)| !range.is_empty());
        Distances(filled.map(|(gap, range)| (gap, wait_states(&function.insts[range], rules))).collect())
    }

    /// The function with a nop in each gap that has shrunk between two instructions which could form a hazard.
    pub fn restored(&self, function: Function, classifier: &Classifier) -> Function {
        let (rules, mut shrunk) = (classifier.rules, Vec::new());
        let code = Code { function: &function, graph: function.graph(), classifier };
        for (gap, range) in gaps(&function, rules) {
            let length = wait_states(&function.insts[range.clone()], rules);
            let lost = self.0.get(&gap).map_or(0, |old| old - length);
            if lost > 0 && code.is_suspect(gap.block, range.clone(), length) {
                shrunk.push((gap.block, range.end, lost));
            }
        }
        if shrunk.is_empty() {
            return function;
        }
        let mut blocks = contents(&function);
        for (block, at, lost) in shrunk.into_iter().rev() {
            let Range { start, end } = function.blocks[block].insts;
            let line = function.insts[..(at + 1).min(end)].last().map_or(0, |it| it.line);
            blocks[block].splice(at - start..at - start, nops(lost, rules).map(|nop| nop.on_line(line)));
        }
        function.with_blocks(blocks)
    }
}

/// The function in which pairs are looked for.
struct Code<'a> {
    function: &'a Function,
    graph: Graph,
    classifier: &'a Classifier<'a>,
}

impl Code<'_> {
    /// The instructions within `reach` wait states of a place, each with the least distance to it.
    fn near(&self, block: usize, at: usize, is_forward: bool, reach: i64) -> Vec<(&Inst, i64)> {
        let Code { function, graph, classifier } = self;
        let (mut found, mut work, mut least) = (Vec::new(), vec![(block, at, 0)], FxHashMap::default());
        while let Some((block, at, mut distance)) = work.pop() {
            let Range { start, end } = function.blocks[block].insts;
            for index in if is_forward { Either::Left(at..end) } else { Either::Right((start..at).rev()) } {
                if distance >= reach {
                    break;
                }
                found.push((&function.insts[index], distance));
                distance += wait_states(&function.insts[index..=index], classifier.rules);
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
    fn is_suspect(&self, block: usize, gap: Range<usize>, length: i64) -> bool {
        let reach = self.classifier.rules.constant(Class::LongestHazard) - length;
        let later = self.near(block, gap.end, true, reach);
        self.near(block, gap.start, false, reach).into_iter().any(|(producer, before)| {
            let longest = self.classifier.value(Motion::SuspectDistance, producer);
            let mut distances = later.iter().map(|&(consumer, after)| (consumer, before + length + after));
            distances.any(|(consumer, distance)| distance < longest && self.may_clash(producer, consumer, distance))
        })
    }

    /// Whether two instructions at this distance could form a hazard.
    fn may_clash(&self, producer: &Inst, consumer: &Inst, distance: i64) -> bool {
        let [facts, other] = [producer, consumer].map(|inst| self.classifier.facts(inst));
        let pipelines = [producer, consumer].map(|inst| self.classifier.value(Motion::Pipeline, inst));
        let meets = |written: &Inst, used: &Inst| {
            written.writes().any(|reg| used.reads().chain(used.writes()).any(|it| it.overlaps(reg)))
        };
        let is_one_pipeline = pipelines[0] != 0 && pipelines[0] == pipelines[1];
        // Accesses in a row form a clause, and a counter sees to the results of any access.
        let forms_clause = is_one_pipeline && facts.is_access && distance == 0;
        let shares = !facts.is_access && meets(producer, consumer)
            || meets(consumer, producer) && (facts.is_access || pipelines[0] == 0);
        !facts.is_filler && !other.is_filler && (forms_clause || !is_one_pipeline && shares || pipelines == [0, 0])
    }
}
