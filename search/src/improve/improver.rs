//! The best function so far, and what a candidate must do to take its place.

use crate::analysis::context::Context;
use crate::cost::Cost;
use crate::form::Form;
use crate::outcome::{Claim, FunctionOutcome};
use waitless_ir::{Function, Remark};

/// About how many instructions are analysed again, in all, to try changes one by one. A long function gets fewer tries.
const TRIAL_BUDGET: usize = 100_000;

/// Says why a candidate cannot be proved, if it cannot.
pub(crate) type Guard<'g> = &'g dyn Fn(&Function) -> Result<(), String>;

#[derive(Clone)]
pub(super) struct Improver<'a> {
    pub context: &'a Context<'a>,
    pub guard: Guard<'a>,
    pub current: Function,
    pub cost: Cost,
    pub outcome: FunctionOutcome,
}

impl Improver<'_> {
    /// How many changes can be tried one by one.
    pub fn trials(&self) -> usize {
        (TRIAL_BUDGET * self.context.settings.effort as usize / self.current.insts.len().max(1)).max(4)
    }

    /// Takes a candidate that gains at least `least` and that the guard lets pass.
    pub fn take(&mut self, candidate: Option<Form>, least: f64, line: u32) -> Result<(), Claim> {
        let Form { function, cost, uses } = candidate.ok_or(Claim::Unproved)?;
        if self.cost.cycles - cost.cycles < least {
            return Err(Claim::NoGainOverall);
        }
        if let Err(reason) = (self.guard)(&function) {
            self.outcome.unproved.push(Remark { line, reason });
            return Err(Claim::Unproved);
        }
        (self.current, self.cost) = (function, cost);
        self.outcome.rewrites.extend(uses);
        Ok(())
    }

    /// The same for a form that names its rewrites. Says whether it was taken.
    pub fn adopt(&mut self, form: Form, least: f64) -> bool {
        let line = form.uses[0].line;
        self.take(Some(form), least, line).is_ok()
    }
}
