//! From a module to a faster one that is proved.
//!
//! The search first runs unchecked, and its result is proved once. If that fails, each function at fault is searched
//! again with a proof after every change, so that only the changes that cannot be proved are lost.

use crate::analysis::context::Context;
use crate::cost::model::Model;
use crate::cost::{cost, profile};
use crate::improve::{Guard, Improved, improve};
use crate::outcome::FunctionOutcome;
use crate::rewrite::{Family, Rewrite};
use crate::settings::Settings;
use rayon::prelude::*;
use waitless_ir::{Entry, Error, Format, Function, Mark, Module, Reader, Remark, Spec};
use waitless_verify::{
    Machine, Options, Proved, Refusal, Report, Verdict, admits, check_workgroup, theorems, validate::keep,
};

/// A module that has been searched and proved.
pub struct Optimised {
    /// The text to write.
    pub proved: Proved,
    /// What became of each function.
    pub functions: Vec<FunctionOutcome>,
    /// Whether it is proved safe too, which code before register allocation cannot be.
    pub is_checked: bool,
    /// The model, with what it had of a profile moved to the new lines.
    pub model: Model,
}

/// Why nothing can be written.
#[derive(Clone, Debug)]
pub enum Declined {
    /// The input is not proved safe; these are the reports of the functions at fault.
    Unsafe(Vec<Report>),
    /// The input cannot be rewritten, or the model does not fit the spec.
    Error(Error),
}

impl From<Error> for Declined {
    fn from(error: Error) -> Declined {
        Declined::Error(error)
    }
}

impl std::fmt::Display for Declined {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Declined::Unsafe(reports) => {
                reports.iter().take(1).try_for_each(|it| Refusal::Unsafe(Box::new(it.clone())).fmt(f))
            }
            Declined::Error(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Declined {}

struct Job<'a> {
    reader: &'a Reader<'a>,
    module: &'a Module,
    options: &'a Options,
    model: &'a Model,
    settings: &'a Settings,
    first_free: Option<u32>,
}

impl Job<'_> {
    fn improve(&self, function: &Function, guard: Guard) -> Result<Improved, Error> {
        let (rules, format) = (self.reader.spec.rules(&function.target)?, self.module.source.format);
        let unchanged = Settings { rewrites: Vec::new(), ..Settings::default() };
        // Where another function keeps the module from being checked, nothing would prove a change to this one safe.
        let is_unproved = self.first_free.is_some() && Machine::new(function, &rules).is_allocated();
        let in_place = self.settings.clone().only(&[Family::Waits]);
        let settings = match self.options.names_lines() || function.insts.iter().any(|inst| inst.marked(Mark::Anchored))
        {
            _ if is_unproved || self.module.functions.iter().any(|it| it.counts_bytes.is_some()) => &unchanged,
            true => &in_place,
            false => self.settings,
        };
        let mut function = function.clone();
        let pins = keep::pins(&Machine::new(&function, &rules), self.options);
        function.insts.iter_mut().zip(pins).filter(|(_, pin)| pin.is_some()).for_each(|(it, _)| it.mark(Mark::Kept));
        let context = Context::new(&function, format, &rules, self.options, self.model, settings)?;
        Ok(improve(&function, &context, self.first_free, guard))
    }

    /// Whether the module could be proved with just one function changed.
    fn admits(&self, at: usize, candidate: &Function) -> Result<(), Refusal> {
        let mut functions = self.module.functions.clone();
        functions[at] = candidate.clone();
        let read = self.reader.changed(self.module, self.module.print(&functions, self.reader.spec)?)?;
        let after = read.functions.get(at).ok_or_else(|| Error::new("a function is missing from what was printed"))?;
        // Facts name the lines of the input, which the candidate still has.
        let after = if self.options.names_lines() { candidate } else { after };
        let admits = |old, new: &Function| admits(old, new, &*self.reader.spec.rules(&new.target)?, self.options);
        admits(&self.module.functions[at], after)?;
        // Its callers count on its distances too.
        let may_call = |it: &Function| after.entry == Entry::Callable && !it.callees.is_empty();
        let pairs = self.module.functions.iter().zip(&read.functions);
        pairs.filter(|(_, new)| may_call(new)).try_for_each(|(old, new)| admits(old, new))
    }

    fn prove(&self, improved: &[Improved]) -> Result<Proved, Refusal> {
        let functions: Vec<Function> = improved.iter().map(|it| it.function.clone()).collect();
        Proved::optimised(self.reader, self.module, &functions, self.options)
    }

    fn again(&self, at: usize, first: Improved) -> Result<Improved, Error> {
        let guard = |candidate: &Function| self.admits(at, candidate).map_err(|refusal| refusal.to_string());
        if guard(&first.function).is_ok() { Ok(first) } else { self.improve(&self.module.functions[at], &guard) }
    }
}

/// Whether assembly tells a debugger where variables are: in lists of locations, or in the notes that llc prints with each.
fn locates_variables(module: &Module) -> bool {
    let text = String::from_utf8_lossy(module.source.bytes());
    module.source.format == Format::Asm && [".debug_loc", "DEBUG_VALUE:"].iter().any(|it| text.contains(it))
}

/// A number above those of all virtual registers, if values pass through any. MIR may declare some that it never uses.
fn first_free_register(module: &Module, spec: &Spec) -> Option<u32> {
    let is_open = |it: &Function| spec.rules(&it.target).is_ok_and(|rules| !Machine::new(it, &rules).is_allocated());
    module.functions.iter().filter(|function| function.has_virtual_registers).any(is_open).then(|| {
        let text = String::from_utf8_lossy(module.source.bytes());
        let numbers = text.split('%').chain(text.split("id: ")).filter_map(|rest| {
            rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse::<u32>().ok().filter(|&it| it < 1 << 24)
        });
        numbers.max().unwrap_or(0) + 1
    })
}

/// Searches for a faster module, and proves it. No function gets slower in the model.
///
/// # Errors
/// If the input is not proved safe, or cannot be written back.
pub fn optimise(
    reader: &Reader,
    module: &Module,
    options: &Options,
    model: &Model,
    settings: &Settings,
) -> Result<Optimised, Declined> {
    module.source.format.writable().map_err(|error| error.in_file(&module.source.name))?;
    let (first_free, mut options) = (first_free_register(module, reader.spec), options.clone());
    // Hazards and fences are for later passes to mend, so before allocation the proof is one of refinement alone.
    options.families.retain(|_| first_free.is_none());
    options.keep_warnings = true;
    let (mut quick, options) = (options.clone(), &options);
    quick.certify = false;
    let report = |function: &Function| Ok(check_workgroup(function, &*reader.spec.rules(&function.target)?, &quick));
    let mut reports: Vec<Report> = module.functions.par_iter().map(report).collect::<Result<_, Error>>()?;
    reports.retain(|report| report.verdict != Verdict::Safe);
    if !reports.is_empty() {
        return Err(Declined::Unsafe(reports));
    }
    if let Some(function) = module.functions.first() {
        theorems::rewrites::confirm(&settings.rules, &reader.spec.rules(&function.target)?)?;
    }
    // Debug information is written back as it is, so each value must stay in its register.
    let in_registers = locates_variables(module).then(|| {
        let moved = settings.clone().only(&[Family::Waits, Family::Motion]);
        moved.without(Rewrite::RenameRegister).without(Rewrite::LoadAhead)
    });
    let settings = in_registers.as_ref().unwrap_or(settings);
    let job = Job { reader, module, options, model, settings, first_free };
    let unchecked = module.functions.par_iter().map(|function| job.improve(function, &|_| Ok(())));
    let mut improved: Vec<Improved> = unchecked.collect::<Result<_, _>>()?;
    let mut proved = job.prove(&improved);
    if proved.is_err() {
        improved = improved.into_par_iter().enumerate().map(|(at, it)| job.again(at, it)).collect::<Result<_, _>>()?;
        proved = job.prove(&improved);
    }
    if let Err(refusal) = &proved {
        for (Improved { function, outcome }, input) in improved.iter_mut().zip(&module.functions) {
            outcome.unproved.push(Remark { line: input.line, reason: refusal.to_string() });
            (*function, outcome.regions, outcome.rewrites) = (input.clone(), Vec::new(), Vec::new());
            outcome.changes.clear();
        }
        proved = job.prove(&improved);
    }
    let proved = proved.map_err(|refusal| match refusal {
        Refusal::Unsafe(report) => Declined::Unsafe(vec![*report]),
        other => Declined::Error(Error::new(other.to_string()).in_file(&module.source.name)),
    })?;
    let mut model = model.clone();
    let outcome = |(Improved { function, mut outcome }, written): (Improved, &Function)| {
        let rules = reader.spec.rules(&written.target)?;
        profile::follow(&mut model, &function, written, &rules);
        outcome.cycles_after = cost(written, &rules, &model)?.cycles;
        Ok(outcome)
    };
    let functions = improved.into_iter().zip(&proved.module().functions).map(outcome).collect::<Result<_, Error>>()?;
    Ok(Optimised { proved, functions, is_checked: first_free.is_none(), model })
}
