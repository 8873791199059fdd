//! Which variables hold a class of the e-graph at a site, and which special registers are free there.

use crate::analysis::draft::File;
use crate::analysis::ranges::{Ranges, Stretch};
use crate::analysis::variables::{DefinitionId, Site, Variables};
use crate::egraph::language::Node;
use crate::egraph::lift::{Holder, Lifter};
use egg::Id;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::ops::Range;
use waitless_ir::rewrite::Operation;
use waitless_ir::semantics::Place;
use waitless_ir::{Graph, Reg};
use waitless_verify::validate::LaneSet;

/// How many of a class's first holders are looked at, and how many of the last before a site.
const FIRST: usize = 4;
const LAST: usize = 12;

/// Where a value is wanted, and in which lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Use {
    pub site: Site,
    pub lanes: Option<LaneSet>,
}

pub(super) struct Holders<'a> {
    lifter: &'a Lifter<'a>,
    variables: &'a Variables<'a>,
    /// For each class of one word or two, what holds it, by the time from which it does.
    classes: FxHashMap<Id, Vec<(u32, Vec<Holder>)>>,
    /// For each block, the numbers of those that it dominates, of which its own is the first.
    dominated: Vec<Range<usize>>,
    ranges: Ranges,
    special: FxHashMap<u16, Vec<Stretch>>,
}

fn dominated(graph: &Graph, count: usize) -> Vec<Range<usize>> {
    let (dominators, mut sizes) = (graph.dominators(), vec![1; count]);
    graph.order[1..].iter().rev().for_each(|&block| sizes[dominators[block]] += sizes[block]);
    let (mut ranges, mut next) = (vec![0..sizes[0]; count], vec![1; count]);
    for &block in &graph.order[1..] {
        let start = next[dominators[block]];
        (ranges[block], next[block], next[dominators[block]]) =
            (start..start + sizes[block], start + 1, start + sizes[block]);
    }
    ranges
}

impl<'a> Holders<'a> {
    pub fn new(lifter: &'a Lifter<'a>) -> Holders<'a> {
        let (variables, egraph) = (lifter.variables, &lifter.egraph);
        let (function, ranges) = (variables.needs.function, Ranges::as_written(variables));
        let dominated = dominated(&variables.needs.machine.graph, function.blocks.len());
        let mut holders = Holders {
            lifter,
            variables,
            classes: FxHashMap::default(),
            dominated,
            ranges,
            special: FxHashMap::default(),
        };
        let is_useful = |it: &&Holder| {
            let definition = &variables.definitions[it.definition];
            let is_fixed = function.has_virtual_registers && matches!(definition.place, Place::Physical(_));
            definition.is_read && !is_fixed && variables.all[definition.variable].file != File::Special
        };
        let useful = || lifter.holders.iter().filter(is_useful);
        useful().for_each(|&holder| holders.add(holder.term, vec![holder]));
        // Two words are a tuple only where the input has them side by side.
        let mut halves = useful().into_group_map_by(|it| it.definition);
        let operands = lifter.insts.iter().zip(&variables.operands).flat_map(|(it, own)| it.operands.iter().zip(own));
        for (terms, definitions) in
            operands.flat_map(|(terms, own)| terms.chunks_exact(2).zip(own.chunks_exact(2))).unique()
        {
            let Some(pair) = egraph.lookup(Node::new(Operation::Pair, terms)) else { continue };
            let [lows, highs] = [0, 1].map(|half| {
                let all = halves.entry(definitions[half]).or_default();
                all.iter().filter(|it| it.term == terms[half]).take(FIRST).map(|&&it| it).collect_vec()
            });
            lows.into_iter().cartesian_product(highs).for_each(|(low, high)| holders.add(pair, vec![low, high]));
        }
        holders.classes.values_mut().for_each(|all| all.sort_by_key(|&(time, _)| time));
        for (id, variable) in variables.all.iter_enumerated().filter(|(_, it)| it.file == File::Special) {
            variable
                .word()
                .into_iter()
                .for_each(|word| holders.special.entry(word).or_default().extend(&holders.ranges.of[id]));
        }
        holders.special.values_mut().for_each(|all| all.sort_unstable());
        holders
    }

    /// When lifting came to a site.
    fn time(&self, Site { block, index }: Site) -> u32 {
        let insts = &self.variables.needs.function.blocks[block].insts;
        match insts.is_empty() {
            true => u32::MAX,
            false => self.lifter.times[index.min(insts.end - 1)] + u32::from(index >= insts.end),
        }
    }

    fn add(&mut self, term: Id, words: Vec<Holder>) {
        let time = |holder: &Holder| {
            let definition = &self.variables.definitions[holder.definition];
            let start = self.variables.needs.function.blocks[definition.block].insts.start;
            definition.writer().map_or(self.lifter.times.get(start).copied().unwrap_or(0).saturating_sub(1), |it| {
                self.lifter.times[it]
            })
        };
        let time = words.iter().map(time).max().unwrap_or(0);
        self.classes.entry(self.lifter.egraph.find(term)).or_default().push((time, words));
    }

    pub fn dominates(&self, upper: usize, lower: usize) -> bool {
        self.dominated[upper].contains(&self.dominated[lower].start)
    }

    /// Whether the variable of a definition has it at a site.
    pub fn reaches(&self, id: DefinitionId, site: Site) -> bool {
        let definition = &self.variables.definitions[id];
        let (variable, writer) = (&self.variables.all[definition.variable], definition.writer());
        let dominates = match definition.block == site.block {
            true => writer.is_none_or(|it| it < site.index),
            false => self.dominates(definition.block, site.block),
        };
        dominates && (writer.is_some() && variable.writes == 1 && !variable.is_pinned || self.variables.holds(id, site))
    }

    fn serves(&self, holder: &Holder, at: Use) -> bool {
        let has_lanes = self.variables.all[self.variables.definitions[holder.definition].variable].file.has_lanes();
        let covers = holder.lanes.zip(at.lanes).is_some_and(|(held, read)| self.variables.lanes.covers(held, read));
        let is_near = holder.block == at.site.block || !self.variables.needs.context.is_mir();
        (covers || !has_lanes) && is_near && self.reaches(holder.definition, at.site)
    }

    /// What holds a class in so many words: in each file, the holder that is written first and the one that is last.
    pub fn of(&self, class: Id, words: usize, at: Use) -> Vec<&[Holder]> {
        let all = self.classes.get(&self.lifter.egraph.find(class)).map_or(&[][..], Vec::as_slice);
        let now = self.time(at.site);
        let earlier = &all[..all.partition_point(|&(time, _)| time < now)];
        let (first, rest) = earlier.split_at(FIRST.min(earlier.len()));
        let near = first.iter().chain(&rest[rest.len().saturating_sub(LAST)..]).map(|(_, it)| &it[..]);
        let serving = near.filter(|it| it.len() == words && it.iter().all(|word| self.serves(word, at))).collect_vec();
        let ends = |file: File| {
            let mut own = serving.iter().copied().filter(|it| self.file(&it[0]) == file);
            [own.next(), own.next_back()]
        };
        File::NUMBERED.into_iter().flat_map(ends).flatten().collect()
    }

    pub fn file(&self, holder: &Holder) -> File {
        self.variables.all[self.variables.definitions[holder.definition].variable].file
    }

    /// Whether an instruction at a site may overwrite a special register.
    pub fn is_free(&self, reg: Reg, site: Site) -> bool {
        let moment =
            self.ranges.read(site.block, site.index - self.variables.needs.function.blocks[site.block].insts.start);
        let is_live = |all: &Vec<Stretch>| {
            all[..all.partition_point(|&(first, _)| first <= moment)].last().is_some_and(|&(_, last)| last >= moment)
        };
        !reg.word_range().filter_map(|word| self.special.get(&word)).any(is_live)
    }
}
