//! Searches the regions of a function, and puts their new schedules into it in batches.

use crate::analysis::pending::Needs;
use crate::form::{LEAST_GAIN, contents};
use crate::improve::improver::Improver;
use crate::outcome::{Claim, RegionOutcome};
use crate::rewrite::Family;
use crate::schedule::region::{Region, Span, Surroundings};
use crate::schedule::{self, bound::Bounds};
use itertools::Itertools;
use std::ops::Range;
use waitless_ir::Inst;

/// New instructions for a region.
struct Change {
    /// Its place in the outcome's regions.
    region: usize,
    block: usize,
    range: Range<usize>,
    insts: Vec<Inst>,
}

/// The least time of a block's longest region, and the time to issue all of them.
#[derive(Clone, Default)]
struct Floor {
    longest: u32,
    issued: u32,
}

impl Improver<'_> {
    /// Searches the regions in the order in which they run, so that each starts from what the earlier ones leave.
    pub fn schedule_regions(&mut self) {
        let (context, mut spans) = (self.context, Vec::new());
        let needs = Needs::new(&self.current, None, context);
        for &block in &needs.machine.graph.order {
            let parts = Span::all(block, needs.units[block].len()).count();
            let is_empty = self.current.blocks[block].insts.is_empty();
            spans.extend((0..parts).filter(|_| !is_empty).map(|part| (block, part)));
        }
        let mut floors = vec![Floor::default(); self.current.blocks.len()];
        let (batch, mut left) = (spans.len().div_ceil(self.trials()), &spans[..]);
        while !left.is_empty() {
            let changes = self.search(&mut left, batch, &mut floors);
            let Some((line, _)) = changes.first().map(|it| self.outcome.regions[it.region].lines) else { continue };
            let mut blocks = contents(&self.current);
            for change in changes.iter().sorted_by_key(|it| it.range.start).rev() {
                let start = self.current.blocks[change.block].insts.start;
                blocks[change.block].splice(change.range.start - start..change.range.end - start, change.insts.clone());
            }
            let candidate = context.finished(self.current.with_blocks(blocks));
            if let Err(claim) = self.take(candidate, LEAST_GAIN, line) {
                for change in &changes {
                    let region = &mut self.outcome.regions[change.region];
                    (region.claim, region.cycles_after, region.rewrites) = (claim, region.cycles_before, Vec::new());
                }
            }
        }
        self.outcome.regions.sort_by_key(|region| region.lines);
        let least = floors.iter().map(|floor| floor.longest.max(floor.issued));
        self.outcome.lower_bound = context.timer.lower_bound(&self.cost, least);
    }

    /// Searches regions off the front of `spans`, each a block and a number in it, until `batch` of them can be improved.
    fn search(&mut self, spans: &mut &[(usize, usize)], batch: usize, floors: &mut [Floor]) -> Vec<Change> {
        let (context, function, mut changes) = (self.context, &self.current, Vec::new());
        let assumed = context.assumed(function);
        let needs = Needs::new(function, assumed.as_ref(), context);
        let around = Surroundings::new(&needs, &self.cost);
        while changes.len() < batch
            && let Some(&(block, part)) = spans.first()
        {
            let span = Span::all(block, needs.units[block].len()).nth(part);
            // A seam has to see the changes to the regions that it overlaps.
            if span.as_ref().is_some_and(|it| it.is_seam) && changes.iter().any(|it: &Change| it.block == block) {
                break;
            }
            *spans = &spans[1..];
            let Some(span) = span else { continue };
            let (units, runs) = (&needs.units[block][span.units.clone()], self.cost.blocks[block].runs);
            let range = units[0].fillers.start..units[units.len() - 1].insts.end;
            let lines = function.insts[range.clone()].iter().map(|inst| inst.line).filter(|&line| line != 0);
            let mut outcome = RegionOutcome {
                lines: lines.minmax().into_option().unwrap_or_default(),
                instructions: range.len(),
                is_whole_block: range == function.blocks[block].insts,
                is_seam: span.is_seam,
                runs,
                cycles_before: 0,
                cycles_after: 0,
                lower_bound: 0,
                claim: Claim::OutOfTime,
                terms: 0,
                rewrites: Vec::new(),
            };
            let is_searched = context.settings.has(Family::Waits) || context.settings.has(Family::Motion);
            if context.settings.is_late() {
                let cycles = (self.cost.insts[range].iter().map(|it| it.cycles).sum::<f64>() / runs).round() as u32;
                self.outcome.regions.extend(is_searched.then_some(RegionOutcome {
                    cycles_before: cycles,
                    cycles_after: cycles,
                    ..outcome
                }));
                continue;
            }
            let region = Region::new(&around, &span);
            let alone = Bounds::new(&region, false);
            if !span.is_seam {
                floors[block].longest = floors[block]
                    .longest
                    .max(alone.rest(region.all))
                    .max(if block == 0 && part == 0 { alone.cold } else { 0 });
                floors[block].issued += alone.issue();
            }
            let Some(searched) = is_searched.then(|| schedule::search(&region, self.is_quick)) else { continue };
            (outcome.cycles_before, outcome.cycles_after) = (searched.written, searched.score);
            (outcome.lower_bound, outcome.claim, outcome.terms) = (searched.bound, searched.claim, searched.terms);
            if let Some(best) = &searched.best {
                let likeliest = self.cost.likeliest(&needs.machine.graph.predecessors[block]);
                let before = match likeliest.filter(|_| part == 0) {
                    Some(earlier) => function.blocks[earlier].insts.clone(),
                    None => function.blocks[block].insts.start..range.start,
                };
                let insts;
                (insts, outcome.rewrites) = schedule::lower(&region, best, &function.insts[before]);
                changes.push(Change { region: self.outcome.regions.len(), block, range, insts });
            }
            self.outcome.regions.push(outcome);
        }
        changes
    }
}
