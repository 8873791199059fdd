//! The search in one function. Each change is kept only if the whole function gets faster by it.

mod improver;
mod prepare;
mod regions;

pub(crate) use improver::Guard;

use crate::analysis::context::Context;
use crate::form::{LEAST_GAIN, rank, with_forms};
use crate::outcome::FunctionOutcome;
use crate::rewrite::{Family, Rewrite};
use crate::transform::{contracts, merge, promote};
use improver::Improver;
use itertools::Itertools;
use waitless_ir::Function;

/// How many forms of a function's waits are tried, if the faster ones cannot be proved.
const MOST_PROOFS: usize = 4;

/// The fastest function that the search has found, and how it got there.
pub(crate) struct Improved {
    pub function: Function,
    pub outcome: FunctionOutcome,
}

/// Searches a function.
///
/// Before register allocation there are no waits yet, and only merges apply. `first_free` is then the number of a
/// virtual register from which on none is in use.
pub(crate) fn improve(function: &Function, context: &Context, first_free: Option<u32>, guard: Guard) -> Improved {
    let cost = context.timer.cost(function);
    let outcome = FunctionOutcome { name: function.name.clone(), cycles_before: cost.cycles, ..Default::default() };
    let mut improver = Improver { context, guard, current: function.clone(), cost, outcome };
    let allows = |rewrite| context.settings.allows(rewrite) && !context.settings.is_late();
    let mut next_register = first_free.unwrap_or(0);
    if first_free.is_some() && allows(Rewrite::PromoteConstant) {
        let promoted = promote::promoted(function, context, &mut next_register);
        // Where the loads hide the arithmetic, the shorter code wins.
        let current = (rank(improver.cost.cycles), function.insts.len());
        if let Some(form) = promoted.filter(|it| (rank(it.cost.cycles), it.function.insts.len()) < current) {
            improver.adopt(form, 0.0);
        }
    }
    if allows(Rewrite::MergeAccesses) {
        merge_accesses(&mut improver, next_register);
    }
    if first_free.is_none() {
        reschedule(&mut improver);
    }
    improver.outcome.cycles_after = improver.cost.cycles;
    Improved { function: improver.current, outcome: improver.outcome }
}

/// Merges block by block. Where new base addresses cost more than they save, it tries again without them.
fn merge_accesses(improver: &mut Improver, mut next_register: u32) {
    let (context, order) = (improver.context, improver.current.graph().order);
    // Allocated code has waits that counted the parts, so a merge there has to pay for itself.
    let is_allocated = !improver.current.has_virtual_registers;
    let batches = order.chunks(order.len().div_ceil(improver.trials()).max(1));
    for blocks in batches.take_while(|_| !context.settings.is_late()) {
        for rebases in [true, false].into_iter().skip(is_allocated.into()) {
            let merge = |&block: &usize| merge::merged(&improver.current, block, context, rebases, &mut next_register);
            let merged = blocks.iter().filter_map(merge).collect_vec();
            if merged.is_empty() {
                break;
            }
            let Some(form) = context.finished(with_forms(&improver.current, &merged)) else { continue };
            let form = form.by(Rewrite::MergeAccesses, merged.into_iter().flat_map(|it| it.lines));
            if improver.adopt(form, if is_allocated { LEAST_GAIN } else { 0.0 }) {
                break;
            }
        }
    }
}

/// Moves the waits between blocks, makes room for motion, and searches the regions.
fn reschedule(improver: &mut Improver) {
    let (context, settings) = (improver.context, improver.context.settings);
    if settings.has(Family::Waits) && !settings.is_late() {
        let forms = contracts::forms(&improver.current, &improver.cost, context, improver.trials() / 4);
        // The fastest that can be proved is taken.
        forms.into_iter().take_while(|it| !it.uses.is_empty()).take(MOST_PROOFS).any(|it| improver.adopt(it, 0.0));
    }
    let allows = |rewrite| settings.allows(rewrite) && !settings.is_late();
    let moves = allows(Rewrite::HoistAccess) || allows(Rewrite::FillShadow);
    let unprepared = improver.clone();
    let is_crossed = moves && allows(Rewrite::CrossBlocks) && improver.cross_blocks();
    let is_renamed = moves && allows(Rewrite::RenameRegister) && improver.rename_registers();
    improver.schedule_regions();
    // Those two gain nothing by themselves, and may need a nop or a wait that the input did not.
    if (is_crossed || is_renamed) && improver.cost.cycles > unprepared.cost.cycles - LEAST_GAIN {
        *improver = unprepared;
        improver.schedule_regions();
    }
}
