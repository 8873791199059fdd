//! Looks for one kind of fault in a text, or in what a compiler makes of it.

use crate::llvm::llc::{Failure, FailureKind, Llc, temporary};
use itertools::Itertools;
use std::ops::RangeInclusive;
use std::time::Duration;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Function, Inst, Module, Reader, Result, Target, Trait};
use waitless_search::{Family, Model, Settings, optimise};
use waitless_verify::edit::needless::needless;
use waitless_verify::validate::keep::is_filler;
use waitless_verify::validate::{self, Pass, validate};
use waitless_verify::{Finding, Options, Verdict, check};

/// What a probe looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A rule is broken.
    Breach,
    /// A safe function holds a wait that can be weakened.
    Needless,
    /// Two accesses are left apart that can be proved to merge.
    MissedMerge,
    /// The output of this pass does not refine its input. Without one, the compiler's flags name the passes.
    Miscompile(Option<Pass>),
}

/// A broken rule.
#[derive(Clone, Debug)]
pub struct Breach {
    /// What `check` says.
    pub finding: Finding,
    pub(super) family: RuleFamily,
}

/// One fault of one function.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// The rule, or the kind of difference or waste.
    pub rule: String,
    /// The function's name.
    pub function: String,
    /// The function's target.
    pub target: Target,
    /// What goes wrong, in a sentence.
    pub message: String,
    /// The lines that show it, as they are written.
    pub witness: Vec<String>,
    /// The broken rule, if that is the fault.
    pub breach: Option<Breach>,
    /// For a miscompilation, the part of the output that differs from the pass's input.
    pub(super) changed: Option<RangeInclusive<u32>>,
    /// What stays equal for the same fault in a shorter text.
    pub mark: String,
}

/// The program that a probe has judged, and its faults.
pub struct Seen {
    /// The text, or the compiler's output for it.
    pub module: Module,
    /// The faults, in the order of the functions.
    pub sightings: Vec<Sighting>,
}

/// A way to judge texts.
#[derive(Clone)]
pub struct Probe<'p> {
    /// Reads the texts. It must know the processor if they stop saying it.
    pub reader: Reader<'p>,
    /// The compiler whose output is judged, if not the text itself.
    pub llc: Option<Llc>,
    /// What to look for.
    pub fault: Fault,
    /// The one rule to look at, which may then be a warning.
    pub rule: Option<String>,
    /// The groups of rules to look at.
    pub options: Options,
    /// The files that were added to the reader's spec.
    pub spec_files: Vec<String>,
}

/// Why the compiler or the reader does not take a text.
#[derive(Clone, Debug)]
pub struct Untaken {
    /// What it says.
    pub reason: String,
    /// Whether the compiler has run into its time limit.
    pub is_hang: bool,
}

impl From<String> for Untaken {
    fn from(reason: String) -> Untaken {
        Untaken { reason, is_hang: false }
    }
}

/// A result, unless the text is not taken.
pub type Taken<T> = std::result::Result<T, Untaken>;

/// Whether a text is MIR.
pub fn is_mir(text: &str) -> bool {
    text.lines().any(|line| line.trim_start().starts_with("body:"))
}

fn written(module: &Module, line: u32) -> String {
    module.source.line(line).trim().to_owned()
}

fn opcode(function: &Function, line: u32) -> &'static str {
    function.insts.iter().find(|it| it.line == line).map_or("", |it| it.opcode.name)
}

fn sighting(function: &Function, rule: &str, message: &str, witness: Vec<String>, mark: String) -> Sighting {
    let (name, target, mark) = (function.name.clone(), function.target.clone(), format!("{rule} {mark}"));
    Sighting {
        rule: rule.into(),
        function: name,
        target,
        message: message.into(),
        witness,
        breach: None,
        changed: None,
        mark,
    }
}

/// The lines from a function's first instruction to its last.
pub(super) fn whole(function: &Function) -> RangeInclusive<u32> {
    let lines = function.insts.iter().map(|it| it.line).minmax().into_option();
    lines.map_or(function.line..=function.line, |(first, last)| first..=last)
}

/// The lines of the second function without those at its ends that the first has too, but for one at each end.
fn changed(modules: [&Module; 2], functions: [&Function; 2]) -> RangeInclusive<u32> {
    let [old, new] = [0, 1].map(|at| whole(functions[at]).map(|line| written(modules[at], line)).collect_vec());
    let head = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(old, new)| old == new).count();
    let lines = whole(functions[1]);
    lines.start() + head.saturating_sub(1) as u32..=lines.end() - tail.saturating_sub(1) as u32
}

impl<'p> Probe<'p> {
    /// One that looks for any breach in the text itself.
    pub fn new(reader: Reader<'p>, options: Options) -> Self {
        Probe { reader, llc: None, fault: Fault::Breach, rule: None, options, spec_files: Vec::new() }
    }

    fn read(&self, bytes: Vec<u8>) -> Taken<Module> {
        self.reader.text("the test", bytes).map_err(|error| error.to_string().into())
    }

    fn output(&self, text: &str, more: Option<String>) -> Result<Taken<Module>> {
        let Some(llc) = &self.llc else { return Ok(self.read(text.into())) };
        let suffix = if is_mir(text) { ".mir" } else { ".ll" };
        let file = tempfile::Builder::new().suffix(suffix).tempfile().map_err(temporary)?;
        std::fs::write(&file, text).map_err(temporary)?;
        let printed = llc.run(file.path(), more.as_slice(), &mut Duration::default())?;
        let plain = |failure: Failure| Untaken {
            reason: failure.to_string().replace(&*file.path().to_string_lossy(), "test"),
            is_hang: failure.kind == FailureKind::Hang,
        };
        Ok(printed.map_err(plain).and_then(|it| self.read(it.code)))
    }

    /// The faults of a text. A function that cannot be read in full shows none.
    ///
    /// # Errors
    /// If the compiler cannot be started, or the spec lacks the target.
    pub fn look(&self, text: &str) -> Result<Taken<Seen>> {
        let stop = |side: &str, pass: Pass| Some(format!("-stop-{side}={}", pass.name()));
        let (before, after) = match self.fault {
            Fault::Miscompile(Some(pass)) => (Some(self.output(text, stop("before", pass))?), stop("after", pass)),
            Fault::Miscompile(None) => (Some(self.read(text.into())), None),
            _ => (None, None),
        };
        let (before, module) = match (before.transpose(), self.output(text, after)?) {
            (Ok(before), Ok(module)) => (before, module),
            (_, Err(reason)) | (Err(reason), _) => return Ok(Err(reason)),
        };
        let mut sightings = Vec::new();
        for function in module.functions.iter().filter(|it| it.unsupported.is_empty()) {
            sightings.extend(match (&before, self.fault) {
                (Some(before), Fault::Miscompile(pass)) => self.differences([before, &module], function, pass)?,
                (_, Fault::Needless) => self.needless(&module, function)?,
                (_, Fault::Breach) => self.breaches(&module, function)?,
                _ => Vec::new(),
            });
        }
        if self.fault == Fault::MissedMerge {
            sightings = self.merges(&module);
        }
        // A compiler treats a kernel that has lost its heading or its end as another kind of function.
        for sighting in sightings.iter_mut().filter(|_| self.llc.is_some()) {
            let function = module.functions.iter().find(|it| it.name == sighting.function);
            let ends = |it: &Function| it.insts.iter().any(|inst| inst.is(Trait::Returns));
            sighting.mark += &format!("\t{:?}", function.map(|it| (it.entry, ends(it))));
        }
        sightings.retain(|it| self.rule.as_ref().is_none_or(|rule| *rule == it.rule));
        Ok(Ok(Seen { module, sightings }))
    }

    /// Dropping a wait gives nearly any program a hazard, so in a text the witness and the repair must stay. A compiler
    /// adds the waits itself, so there the two opcodes are enough.
    fn breaches(&self, module: &Module, function: &Function) -> Result<Vec<Sighting>> {
        let rules = self.reader.spec.rules(&function.target)?;
        let report = check(function, &rules, &self.options);
        let of = |finding: Finding| {
            let witness = finding.steps.iter().map(|step| written(module, step.line)).collect_vec();
            let mark = match self.llc {
                Some(_) => finding.producer.iter().chain([&finding.line]).map(|&it| opcode(function, it)).join(" "),
                None => format!("{witness:?} {:?}", finding.repair.split(" line ").next()),
            };
            let family = rules.rules.iter().find(|it| it.name == finding.rule)?.family;
            let found = sighting(function, &finding.rule, &finding.message, witness, mark);
            Some(Sighting { breach: Some(Breach { finding, family }), ..found })
        };
        let warnings = report.warnings.into_iter().filter(|_| self.rule.is_some());
        Ok(report.findings.into_iter().chain(warnings).filter_map(of).collect())
    }

    /// The nearest instructions that do something are what a wait seems to be for, so they must stay with it.
    fn needless(&self, module: &Module, function: &Function) -> Result<Vec<Sighting>> {
        let rules = self.reader.spec.rules(&function.target)?;
        if check(function, &rules, &self.options).verdict != Verdict::Safe {
            return Ok(Vec::new());
        }
        let is_work = |inst: &&Inst| !is_filler(inst, &rules);
        let of = |change: waitless_verify::edit::needless::Needless| {
            let (earlier, later) = function.insts.split_at(change.index);
            let around = [earlier.iter().rfind(is_work), later.first(), later[1..].iter().find(is_work)];
            let witness = around.iter().flatten().map(|it| written(module, it.line)).collect_vec();
            let weaker = change.replacement.as_ref().map(|it| it.to_asm(&rules).ok());
            let mark = match self.llc {
                Some(_) => around.iter().flatten().map(|it| it.opcode.stem).join(" "),
                None => format!("{witness:?} {weaker:?}"),
            };
            sighting(function, "needless", &format!("A wait is needless: {}", change.reason), witness, mark)
        };
        Ok(needless(function, &rules, &self.options).into_iter().map(of).collect())
    }

    fn differences(&self, modules: [&Module; 2], after: &Function, pass: Option<Pass>) -> Result<Vec<Sighting>> {
        let Some(before) = modules[0].functions.iter().find(|it| it.name == after.name) else { return Ok(Vec::new()) };
        let options = validate::Options {
            stops_early: false,
            check: self.options.clone(),
            pass,
            lanes_apart: true,
            new_hazards: false,
        };
        let of = |it: validate::Difference| {
            let side = |name: &str, module, lines: &[u32]| {
                lines.iter().map(|&line| format!("{name}: {}", written(module, line))).collect_vec()
            };
            let state = it.state.iter().map(|part| format!("where {} is {:#x}", part.name, part.value)).collect();
            let witness = [side("before", modules[0], &it.before), side("after", modules[1], &it.after), state];
            let found = sighting(after, &it.rule, &it.message, witness.concat(), String::new());
            Sighting { changed: Some(changed(modules, [before, after])), ..found }
        };
        let rules = self.reader.spec.rules(&after.target)?;
        Ok(validate(before, after, &rules, &options).findings.into_iter().map(of).collect())
    }

    fn merges(&self, module: &Module) -> Vec<Sighting> {
        let settings = Settings::default().only(&[Family::Merges]);
        let Ok(found) = optimise(&self.reader, module, &self.options, &Model::default(), &settings) else {
            return Vec::new();
        };
        let accesses = |function: &Function| {
            function.insts.iter().filter(|inst| inst.is(Trait::Loads) || inst.is(Trait::Stores)).count()
        };
        let mut sightings = Vec::new();
        for ((function, merged), outcome) in
            module.functions.iter().zip(&found.proved.module().functions).zip(&found.functions)
        {
            let uses = outcome.rewrites.iter().filter(|it| it.rewrite.family() == Some(Family::Merges));
            sightings.extend(uses.filter(|_| accesses(merged) < accesses(function)).map(|it| {
                let (witness, mark) = (vec![written(module, it.line)], opcode(function, it.line).to_owned());
                sighting(function, "missed-merge", &format!("A merge is missed: {}", it.rewrite.about()), witness, mark)
            }));
        }
        sightings
    }
}
