//! The best function so far, and what a candidate must do to take its place.

use crate::analysis::context::Context;
use crate::cost::Cost;
use crate::form::Form;
use crate::outcome::{Claim, FunctionOutcome};
use waitless_ir::{Function, Remark};

/// About how many instructions are analysed again, in all, to try changes one by one. A long function gets fewer tries.
const TRIAL_BUDGET: usize = 100_000;
const QUICK_TRIALS: usize = 4;

/// Says why a candidate cannot be proved, if it cannot.
pub(crate) type Guard<'g> = &'g dyn Fn(&Function) -> Result<(), String>;

#[derive(Clone)]
pub(super) struct Improver<'a> {
    pub context: &'a Context<'a>,
    pub guard: Guard<'a>,
    pub current: Function,
    pub cost: Cost,
    pub outcome: FunctionOutcome,
    /// Whether regions get only a quick search, as it takes to compare candidates.
    pub is_quick: bool,
}

impl Improver<'_> {
    /// How many changes can be tried one by one.
    pub fn trials(&self) -> usize {
        if self.is_quick {
            return QUICK_TRIALS;
        }
        (TRIAL_BUDGET * self.context.settings.effort as usize / self.current.insts.len().max(1)).max(4)
    }

    /// The cost of a form after a quick search of its regions.
    pub fn scheduled(&self, form: &Form) -> Cost {
        let (current, cost) = (form.function.clone(), form.cost.clone());
        let mut trial = Improver {
            context: self.context,
            guard: &|_| Ok(()),
            current,
            cost,
            outcome: Default::default(),
            is_quick: true,
        };
        if !form.function.has_virtual_registers {
            trial.schedule_regions();
        }
        trial.cost
    }

    /// The function so far.
    pub fn form(&self) -> Form {
        Form { function: self.current.clone(), cost: self.cost.clone(), uses: Vec::new() }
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
