//! The search in one function. Each change is kept only if the whole function gets faster by it.

mod prepare;

use crate::analysis::context::Context;
use crate::analysis::pending::Needs;
use crate::cost::{Cost, shared};
use crate::outcome::{Claim, FunctionOutcome, RegionOutcome, Use};
use crate::rewrite::{Family, Rewrite};
use crate::schedule::bound::Bounds;
use crate::schedule::region::{Region, Span, Surroundings};
use crate::transform::forms::{Form, Forms, LEAST_GAIN};
use crate::{analysis::hints, schedule, transform::contracts, transform::merge};
use itertools::Itertools;
use std::ops::Range;
use waitless_ir::{Function, Inst, Remark};

/// About how many instructions are analysed again, in all, to try changes one by one. A long function gets fewer tries.
const TRIAL_BUDGET: usize = 100_000;
/// How many forms of a function's waits are tried, if the faster ones cannot be proved.
const MOST_PROOFS: usize = 4;

/// Says why a candidate cannot be proved, if it cannot.
pub(crate) type Guard<'g> = &'g dyn Fn(&Function) -> Result<(), String>;

#[derive(Clone)]
pub(crate) struct Improver<'a> {
    pub context: &'a Context<'a>,
    guard: Guard<'a>,
    pub current: Function,
    pub cost: Cost,
    pub outcome: FunctionOutcome,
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
    let mut next_register = first_free.unwrap_or(0);
    if first_free.is_some() && allows(Rewrite::PromoteConstant) {
        improver.promote_constants(&mut next_register);
    }
    if allows(Rewrite::MergeAccesses) {
        improver.merge_accesses(next_register);
    }
    if first_free.is_some() {
        improver.outcome.cycles_after = improver.cost.cycles;
        return (improver.current, improver.outcome);
    }
    if context.settings.has(Family::Waits) && !context.settings.is_late() {
        improver.choose(contracts::forms(&improver.current, &improver.cost, context, improver.trials() / 4));
    }
    let moves = allows(Rewrite::HoistAccess) || allows(Rewrite::FillShadow);
    let unprepared = improver.clone();
    let is_crossed = moves && allows(Rewrite::CrossBlocks) && improver.cross_blocks();
    let is_renamed = moves && allows(Rewrite::RenameRegister) && improver.rename_registers();
    improver.schedule_regions();
    // Those two gain nothing by themselves, and may need a nop or a wait that the input did not.
    if (is_crossed || is_renamed) && improver.cost.cycles > unprepared.cost.cycles - LEAST_GAIN {
        improver = unprepared;
        improver.schedule_regions();
    }
    improver.outcome.cycles_after = improver.cost.cycles;
    (improver.current, improver.outcome)
}

impl Improver<'_> {
    /// How many changes can be tried one by one.
    pub fn trials(&self) -> usize {
        (TRIAL_BUDGET * self.context.settings.effort as usize / self.current.insts.len().max(1)).max(4)
    }

    /// Takes a candidate that gains at least `least` and that the guard lets pass.
    pub fn take(&mut self, candidate: Option<(Function, Cost)>, least: f64, line: u32) -> Result<(), Claim> {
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
                let candidate = context.finished(old.with_blocks(old.blocks.iter().enumerate().map(content)));
                if self.take(candidate, if is_allocated { LEAST_GAIN } else { 0.0 }, line).is_ok() {
                    self.outcome
                        .rewrites
                        .extend(lines.into_iter().map(|line| Use { rewrite: Rewrite::MergeAccesses, line }));
                    break;
                }
            }
        }
    }

    /// Takes the fastest of these forms of the function that can be proved.
    fn choose(&mut self, mut forms: Forms<Form>) {
        let fastest = std::iter::from_fn(|| forms.extract()).take_while(|it| !it.0.uses.is_empty());
        for (form, _) in fastest.take(MOST_PROOFS) {
            if self.take(Some((form.function, form.cost)), 0.0, form.uses[0].line).is_ok() {
                return self.outcome.rewrites.extend(form.uses);
            }
        }
    }

    fn promote_constants(&mut self, next_register: &mut u32) {
        let Some((function, lines)) = merge::promoted(&self.current, self.context, next_register) else { return };
        let uses = lines.into_iter().map(|line| Use { rewrite: Rewrite::PromoteConstant, line }).collect();
        let (cost, input) = (self.context.timer.cost(&function), Form::input(&self.current, &self.cost));
        let (mut forms, cycles) = (Forms::new(input, self.cost.cycles), cost.cycles);
        forms.rewrite(Rewrite::PromoteConstant, 0, Form { function, cost, uses }, cycles);
        self.choose(forms);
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
            let candidate = context.finished(self.current.with_blocks(blocks));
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
