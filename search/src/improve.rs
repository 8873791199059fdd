//! The search in one function. Each change is kept only if the whole function gets faster by it.

use crate::bound::Bounds;
use crate::boundaries::{self, Hoist};
use crate::context::Context;
use crate::cost::{Cost, shared};
use crate::outcome::{Claim, FunctionOutcome, RegionOutcome, Use};
use crate::pending::Needs;
use crate::region::{Region, Span, Surroundings};
use crate::rewrite::{Family, Rewrite};
use crate::{hints, merge, schedule};
use itertools::Itertools;
use std::ops::Range;
use waitless_ir::{Function, Inst, Remark};
use waitless_verify::needless;

/// About how many instructions are analysed again, in all, to try changes one by one. A long function gets fewer tries.
const TRIAL_BUDGET: usize = 100_000;
/// The same for `drop-needless`, which tries every wait. A longer function is left to the other rewrites.
const NEEDLESS_BUDGET: usize = 2_000_000;
/// Less of a gain than this is rounding.
const LEAST_GAIN: f64 = 1e-6;

/// Says why a candidate cannot be proved, if it cannot.
pub(crate) type Guard<'g> = &'g dyn Fn(&Function) -> Result<(), String>;

struct Improver<'a> {
    context: &'a Context<'a>,
    guard: Guard<'a>,
    current: Function,
    cost: Cost,
    outcome: FunctionOutcome,
}

/// New instructions for a region.
struct Change {
    /// Its place in [`FunctionOutcome::regions`].
    region: usize,
    block: usize,
    range: Range<usize>,
    insts: Vec<Inst>,
}

/// The fastest function that the search finds, and how it got there.
///
/// Before register allocation there are no waits yet, and only merges apply. `first_free` is then the number of a
/// virtual register from which on none is in use.
pub(crate) fn improve(
    function: &Function,
    context: &Context,
    first_free: Option<u32>,
    guard: Guard,
) -> (Function, FunctionOutcome) {
    let cost = context.timer.cost(function);
    let outcome = FunctionOutcome { name: function.name.clone(), cycles_before: cost.cycles, ..Default::default() };
    let mut improver = Improver { context, guard, current: function.clone(), cost, outcome };
    let allows = |rewrite| context.settings.allows(rewrite) && !context.settings.is_late();
    if allows(Rewrite::MergeAccesses) {
        improver.merge_accesses(first_free.unwrap_or(0));
    }
    if first_free.is_some() {
        improver.outcome.cycles_after = improver.cost.cycles;
        return (improver.current, improver.outcome);
    }
    if allows(Rewrite::DropNeedless) {
        improver.drop_needless();
    }
    if allows(Rewrite::DeferWait) {
        improver.move_boundaries();
    }
    improver.schedule_regions();
    improver.outcome.cycles_after = improver.cost.cycles;
    (improver.current, improver.outcome)
}

impl Improver<'_> {
    /// How many changes can be tried one by one.
    fn trials(&self) -> usize {
        (TRIAL_BUDGET * self.context.settings.effort as usize / self.current.insts.len().max(1)).max(4)
    }

    /// A candidate with what it lacks across its blocks, and its cost.
    fn finished(&self, candidate: Function) -> Option<(Function, Cost)> {
        let mended = self.context.mend(candidate)?;
        let cost = self.context.timer.cost(&mended);
        Some((mended, cost))
    }

    /// Takes a candidate that gains at least `least` and that the guard lets pass.
    fn take(&mut self, candidate: Option<(Function, Cost)>, least: f64, line: u32) -> Result<(), Claim> {
        let (function, cost) = candidate.ok_or(Claim::Unproved)?;
        if self.cost.cycles - cost.cycles < least {
            return Err(Claim::NoGainOverall);
        }
        if let Err(reason) = (self.guard)(&function) {
            self.outcome.unproved.push(Remark { line, reason });
            return Err(Claim::Unproved);
        }
        (self.current, self.cost) = (function, cost);
        Ok(())
    }

    /// Merges block by block. Where new base addresses cost more than they save, it tries again without them.
    fn merge_accesses(&mut self, mut next_register: u32) {
        let (context, order) = (self.context, self.current.graph().order);
        // Allocated code has waits that counted the parts, so a merge there has to pay for itself.
        let is_allocated = !self.current.has_virtual_registers;
        for blocks in
            order.chunks(order.len().div_ceil(self.trials()).max(1)).take_while(|_| !context.settings.is_late())
        {
            for rebases in [true, false].into_iter().skip(is_allocated.into()) {
                let (old, mut lines) = (&self.current, Vec::new());
                let mut merged: rustc_hash::FxHashMap<usize, Vec<Inst>> = Default::default();
                for &block in blocks {
                    if let Some((insts, parts)) = merge::merged(old, block, context, rebases, &mut next_register) {
                        merged.insert(block, hints::aimed(insts, &old.insts[old.blocks[block].insts.clone()], context));
                        lines.extend(parts);
                    }
                }
                let Some(&line) = lines.first() else { break };
                let content = |(at, block): (usize, &waitless_ir::Block)| {
                    merged.remove(&at).unwrap_or_else(|| old.insts[block.insts.clone()].to_vec())
                };
                let candidate = self.finished(old.with_blocks(old.blocks.iter().enumerate().map(content)));
                if self.take(candidate, if is_allocated { LEAST_GAIN } else { 0.0 }, line).is_ok() {
                    self.outcome
                        .rewrites
                        .extend(lines.into_iter().map(|line| Use { rewrite: Rewrite::MergeAccesses, line }));
                    break;
                }
            }
        }
    }

    fn drop_needless(&mut self) {
        let (context, old) = (self.context, &self.current);
        let waits = old.insts.iter().filter(|inst| needless::is_filler(inst, context.rules)).count();
        if waits * old.insts.len() > NEEDLESS_BUDGET * context.settings.effort as usize {
            return;
        }
        let mut changes = needless::needless(old, context.rules, context.options);
        changes.retain(|it| context.settings.move_pinned || !old.insts[it.index].marked(waitless_ir::Mark::InlineAsm));
        let uses = changes.iter().map(|it| Use { rewrite: Rewrite::DropNeedless, line: old.insts[it.index].line });
        let (uses, new) = (uses.collect_vec(), needless::apply(old, &changes));
        let Some(line) = uses.first().map(|it| it.line) else { return };
        let aim = |(new_block, old_block): (&waitless_ir::Block, &waitless_ir::Block)| {
            hints::aimed(new.insts[new_block.insts.clone()].to_vec(), &old.insts[old_block.insts.clone()], context)
        };
        let candidate = self.finished(new.with_blocks(new.blocks.iter().zip(&old.blocks).map(aim)));
        if self.take(candidate, 0.0, line).is_ok() {
            self.outcome.rewrites.extend(uses);
        }
    }

    /// Defers every wait, and then hoists those for which that pays.
    fn move_boundaries(&mut self) {
        let (context, old) = (self.context, self.current.clone());
        let assumed = context.assumed(&old);
        let needs = Needs::new(&old, assumed.as_ref(), context);
        let written = needs.as_written();
        let deferred = boundaries::defer(&needs, &written, &[]);
        let mut tries = boundaries::hoists(&needs, &deferred);
        let runs = |hoist: &Hoist| self.cost.blocks[hoist.target].runs;
        tries.sort_by(|left, right| runs(right).total_cmp(&runs(left)));
        tries.truncate(if context.settings.allows(Rewrite::HoistWait) { self.trials() / 4 } else { 0 });
        let (mut best, mut chosen) = (self.finished(deferred.function), Vec::new());
        for hoist in tries.into_iter().take_while(|_| !context.settings.is_late()) {
            chosen.push(hoist);
            let cycles = |it: &Option<(Function, Cost)>| it.as_ref().map_or(f64::INFINITY, |it| it.1.cycles);
            match self.finished(boundaries::defer(&needs, &written, &chosen).function) {
                tried if cycles(&tried) < cycles(&best) - LEAST_GAIN => best = tried,
                _ => _ = chosen.pop(),
            }
        }
        if self.take(best, LEAST_GAIN, old.line).is_ok() {
            let left: rustc_hash::FxHashSet<_> = self.current.insts.iter().map(|inst| inst.origin).collect();
            let gone = old.insts.iter().filter(|inst| !left.contains(&inst.origin)).map(|inst| inst.line);
            self.outcome.rewrites.extend(gone.map(|line| Use { rewrite: Rewrite::DeferWait, line }));
            let heads = chosen.iter().filter_map(|hoist| old.insts.get(old.blocks[hoist.target].insts.start));
            self.outcome
                .rewrites
                .extend(heads.map(|inst| Use { rewrite: Rewrite::HoistWait, line: inst.line }).dedup());
        }
    }

    /// Searches the regions in the order in which they run, so that each starts from what the earlier ones leave.
    fn schedule_regions(&mut self) {
        let (context, mut spans) = (self.context, Vec::new());
        let needs = Needs::new(&self.current, None, context);
        for &block in &needs.machine.graph.order {
            let parts = Span::all(block, needs.units[block].len()).count();
            let is_empty = self.current.blocks[block].insts.is_empty();
            spans.extend((0..parts).filter(|_| !is_empty).map(|part| (block, part)));
        }
        // For each block, the least time of its longest region, and the time to issue all of them.
        let mut floors = vec![(0, 0); self.current.blocks.len()];
        let (batch, mut left) = (spans.len().div_ceil(self.trials()), &spans[..]);
        while !left.is_empty() {
            let changes = self.search(&mut left, batch, &mut floors);
            let Some(line) = changes.first().map(|it| self.outcome.regions[it.region].lines.0) else { continue };
            let mut blocks =
                self.current.blocks.iter().map(|it| self.current.insts[it.insts.clone()].to_vec()).collect_vec();
            for change in changes.iter().sorted_by_key(|it| it.range.start).rev() {
                let start = self.current.blocks[change.block].insts.start;
                blocks[change.block].splice(change.range.start - start..change.range.end - start, change.insts.clone());
            }
            let candidate = self.finished(self.current.with_blocks(blocks));
            if let Err(claim) = self.take(candidate, LEAST_GAIN, line) {
                for change in &changes {
                    let region = &mut self.outcome.regions[change.region];
                    (region.claim, region.cycles_after, region.rewrites) = (claim, region.cycles_before, Vec::new());
                }
            }
        }
        self.outcome.regions.sort_by_key(|region| region.lines);
        let (mut issue, mut least) = (0.0, 0.0);
        for (block, (longest, issued)) in self.cost.blocks.iter().zip(floors) {
            issue += block.jumps + block.runs * f64::from(issued);
            least += block.jumps + block.runs * f64::from(longest.max(issued));
        }
        self.outcome.lower_bound = shared(issue, least - issue, context.timer.model.waves());
    }

    /// Searches regions off the front of `spans`, until `batch` of them can be improved.
    fn search(&mut self, spans: &mut &[(usize, usize)], batch: usize, floors: &mut [(u32, u32)]) -> Vec<Change> {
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
            let region = Region::new(&around, &span);
            let (alone, range) = (Bounds::new(&region, false), region.range());
            if !span.is_seam {
                floors[block] = (floors[block].0.max(alone.rest(region.all)), floors[block].1 + alone.issue());
            }
            let is_searched = context.settings.has(Family::Waits) || context.settings.has(Family::Motion);
            let Some(searched) = is_searched.then(|| schedule::search(&region)) else { continue };
            let lines = function.insts[range.clone()].iter().map(|inst| inst.line).filter(|&line| line != 0);
            let mut outcome = RegionOutcome {
                lines: lines.minmax().into_option().unwrap_or_default(),
                instructions: range.len(),
                is_whole_block: range == function.blocks[block].insts,
                is_seam: span.is_seam,
                runs: self.cost.blocks[block].runs,
                cycles_before: searched.written,
                cycles_after: searched.best.as_ref().map_or(searched.written, |best| best.score),
                lower_bound: searched.bound,
                claim: searched.claim,
                terms: searched.terms,
                rewrites: Vec::new(),
            };
            if let Some(best) = &searched.best {
                let runs = |block: &&usize| self.cost.blocks[**block].runs;
                let likeliest =
                    needs.machine.graph.predecessors[block].iter().max_by(|a, b| runs(a).total_cmp(&runs(b)));
                let before = match likeliest.filter(|_| part == 0) {
                    Some(&earlier) => function.blocks[earlier].insts.clone(),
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
