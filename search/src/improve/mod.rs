//! The search in one function. Each change is kept only if the whole function gets faster by it.

mod improver;
mod prepare;
mod regions;
mod values;

pub(crate) use improver::Guard;

use crate::analysis::context::Context;
use crate::form::{LEAST_GAIN, rank};
use crate::outcome::FunctionOutcome;
use crate::rewrite::{Family, Rewrite};
use crate::transform::contracts;
use improver::Improver;
use waitless_ir::Function;

/// How many forms of a function's waits are tried, if the faster ones cannot be proved.
const MOST_PROOFS: usize = 4;
/// How often the code goes through the e-graph. Each round leaves one more loop, and merges what has merged.
const MOST_ROUNDS: usize = 3;

/// The fastest function that the search has found, and how it got there.
pub(crate) struct Improved {
    pub function: Function,
    pub outcome: FunctionOutcome,
}

/// Searches a function.
///
/// Before register allocation there are no waits yet, and only the e-graph applies. `first_free` is then the number of a
/// virtual register from which on none is in use.
pub(crate) fn improve(function: &Function, context: &Context, first_free: Option<u32>, guard: Guard) -> Improved {
    let cost = context.timer.cost(function);
    let outcome = FunctionOutcome { name: function.name.clone(), cycles_before: cost.cycles, ..Default::default() };
    let (input, settings) =
        (Improver { context, guard, current: function.clone(), cost, outcome, is_quick: false }, context.settings);
    let (mut improver, mut scheduled) = (input.clone(), None);
    let is_wanted = |_: &usize| (settings.has(Family::Merges) || settings.has(Family::Values)) && !settings.is_late();
    let rounds = (0..MOST_ROUNDS)
        .take_while(is_wanted)
        .take_while(|_| improver.rewrite_values(first_free.unwrap_or(0), &mut scheduled))
        .count();
    if first_free.is_none() {
        reschedule(&mut improver);
    }
    // A quick search has judged the rounds, and a long one may see less in them.
    if rounds > 0 && settings.cost_function.is_none() && rank(improver.cost.cycles) > rank(input.cost.cycles) {
        let egraphs = std::mem::take(&mut improver.outcome.egraphs);
        improver = Improver { outcome: FunctionOutcome { egraphs, ..input.outcome.clone() }, ..input };
        first_free.is_none().then(|| reschedule(&mut improver));
    }
    improver.outcome.cycles_after = improver.cost.cycles;
    Improved { function: improver.current, outcome: improver.outcome }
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
    let is_rotated = moves && allows(Rewrite::LoadAhead) && improver.load_ahead();
    improver.schedule_regions();
    // Those gain nothing by themselves, and may need a nop or a wait that the input did not.
    if (is_crossed || is_renamed || is_rotated) && improver.cost.cycles > unprepared.cost.cycles - LEAST_GAIN {
        *improver = unprepared;
        improver.schedule_regions();
    }
}
