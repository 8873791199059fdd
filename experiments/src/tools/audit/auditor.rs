//! Runs llc to each stage of an audit.

use super::{Audit, Blame, Extent, FinalAudit, PassAudit, Scope};
use crate::llvm::llc::{FailureKind, Llc, pipeline};
use itertools::Itertools;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Entry, Error, Format, Function, Module, Reader, Result, Trait};
use waitless_verify::validate::{self, Pass, validate_modules};
use waitless_verify::{Options, Report, check};

/// The flag by which llc lists the passes that it runs.
const LIST_PASSES: &str = "-debug-pass=Arguments";
/// The passes, latest first, after which llc prints the MIR that it is about to emit.
const LAST_PASSES: [&str; 3] = ["amdgpu-preload-kern-arg-prolog", "livedebugvalues", "branch-relaxation"];

pub(super) struct Auditor<'a> {
    pub input: &'a Path,
    pub llc: Llc,
    pub reader: Reader<'a>,
    pub options: &'a Options,
    pub scope: &'a Scope,
    /// llc's passes, in order.
    pub pipeline: Vec<String>,
    /// What has been read so far, as one pass's output is often the next one's input.
    known: Vec<Arc<Module>>,
    /// The MIR after each pass that has been asked for; none where llc cannot stop.
    stops: HashMap<String, Option<Arc<Module>>>,
    pub audit: Audit,
}

/// Audits the compilation of a file of IR, bitcode or MIR. `reader` has what the user says about the target.
///
/// # Errors
/// If llc cannot be started, refuses the file, or prints what cannot be read. A crash or a hang is part of the audit.
pub fn audit(input: &Path, llc: &Llc, reader: &Reader, options: &Options) -> Result<Audit> {
    audit_within(input, llc, reader, options, &Scope::default())
}

/// The same for another scope.
///
/// # Errors
/// As for [`audit`].
pub fn audit_within(input: &Path, llc: &Llc, reader: &Reader, options: &Options, scope: &Scope) -> Result<Audit> {
    let (start, name) = (Instant::now(), input.display().to_string());
    let mut auditor = Auditor::new(input, llc, reader, options, scope)?;
    auditor.run()?;
    let mut audit = auditor.audit;
    audit.outside_llc = start.elapsed().saturating_sub(audit.in_llc);
    match audit.failure.as_ref().filter(|it| it.kind == FailureKind::Refusal) {
        Some(refusal) => Err(Error::new(refusal.to_string()).in_file(&name)),
        None => Ok(audit),
    }
}

/// The flags with which an audit runs llc on a file: its own, and then those that the file or the reader implies.
///
/// # Errors
/// If the file cannot be read, or nothing names its processor.
pub fn complete_flags(input: &Path, llc: &Llc, reader: &Reader) -> Result<Vec<String>> {
    Ok(Auditor::new(input, llc, reader, &Options::default(), &Scope::default())?.llc.flags)
}

/// Tells each function of assembly what only its MIR shows: whether it is called, and the size of its waves.
fn learn_from(mir: &Module, assembly: &mut Module) {
    for function in &mut assembly.functions {
        let Some(known) = mir.functions.iter().find(|it| it.name == function.name) else { continue };
        if (function.entry == Entry::Callable) != (known.entry == Entry::Callable) {
            function.entry = known.entry;
        }
        if function.is_wave_size_open && !known.is_wave_size_open {
            let mut hint = function.target.hint();
            hint.set("wavefrontsize64", known.target.wave_size() == 64);
            if let Ok(target) = hint.target() {
                *function = Function { is_wave_size_open: false, ..function.retargeted(&target) };
            }
        }
    }
}

impl<'a> Auditor<'a> {
    fn new(input: &'a Path, llc: &Llc, reader: &Reader<'a>, options: &'a Options, scope: &'a Scope) -> Result<Self> {
        let mut llc = llc.clone();
        let reader = Reader { spec: reader.spec, hint: llc.aim(&reader.hint)?, tools: reader.tools.clone() };
        let (pipeline, known, stops, audit) = Default::default();
        let mut auditor = Auditor { input, llc, reader, options, scope, pipeline, known, stops, audit };
        auditor.complete_flags().map_err(|error| error.in_file(&input.display().to_string()))?;
        Ok(auditor)
    }

    /// Adds the triple, the processor and the pass to start at, where only the file implies them.
    fn complete_flags(&mut self) -> Result<()> {
        let bytes = std::fs::read(self.input).map_err(|error| Error::new(error.to_string()))?;
        let text = String::from_utf8_lossy(&bytes);
        let is_bitcode = bytes.starts_with(crate::llvm::llc::BITCODE);
        self.llc.prepare(&bytes)?;
        let mut stated = crate::llvm::llc::stated_processor(&text).map(str::to_owned);
        if is_bitcode && self.reader.hint.processor().is_none() {
            let first = self.stage("-stop-before=si-memory-legalizer".into(), "before si-memory-legalizer")?;
            stated = first.and_then(|it| Some(it.functions.first()?.target.processor().name.to_owned()));
            self.known.clear();
        }
        if self.reader.hint.processor().is_none() && self.audit.failure.is_none() {
            let stated =
                stated.ok_or_else(|| Error::new("it has no \"target-cpu\"; give LLVM IR or MIR, and --mcpu"))?;
            self.reader.hint = self.reader.hint.over(&waitless_ir::TargetHint::new(Some(&stated), None)?);
            self.llc.flags.push(format!("-mcpu={stated}"));
        }
        if self.input.extension().is_some_and(|it| it == "mir")
            && !self.scope.only_compiler
            && self.llc.flag("start-before").or(self.llc.flag("start-after")).is_none()
        {
            let module = self.reader.text(&self.input.display().to_string(), bytes.clone())?;
            let is_soft_wait =
                |inst: &waitless_ir::Inst| inst.is(Trait::Pseudo) && inst.opcode.name.starts_with("S_WAIT");
            let first = match &module.functions {
                all if all.iter().any(|it| it.has_virtual_registers) => Pass::LoadStoreOpt,
                all if all.iter().flat_map(|it| &it.insts).any(is_soft_wait) => Pass::InsertWaitcnts,
                _ => Pass::MemoryLegalizer,
            };
            self.llc.flags.push(format!("-start-before={}", first.name()));
        }
        Ok(())
    }

    fn read(&mut self, code: Vec<u8>, label: &str) -> Result<Arc<Module>> {
        if let Some(known) = self.known.iter().find(|it| it.source.bytes() == code) {
            return Ok(known.clone());
        }
        self.known.push(Arc::new(self.reader.text(&format!("{} ({label})", self.input.display()), code)?));
        Ok(self.known[self.known.len() - 1].clone())
    }

    /// The MIR at which a flag stops llc; none if llc fails, which is recorded.
    fn stage(&mut self, flag: String, label: &str) -> Result<Option<Arc<Module>>> {
        match self.llc.run(self.input, &[flag], &mut self.audit.in_llc)? {
            Ok(printed) => self.read(printed.code, label).map(Some),
            Err(failure) => {
                self.audit.failure.get_or_insert(failure);
                Ok(None)
            }
        }
    }

    /// The MIR on one side of a pass, if llc can stop there. For an analysis, it fails, or else runs to its end.
    pub fn stop(&mut self, side: &str, pass: &str, label: &str) -> Result<Option<Arc<Module>>> {
        let flag = format!("-stop-{side}={pass}");
        if !self.stops.contains_key(&flag) {
            let printed = self.llc.run(self.input, &[flag.clone(), LIST_PASSES.into()], &mut self.audit.in_llc)?;
            let later = self.pipeline.iter().skip_while(|it| *it != pass).skip(1);
            let last = later.filter(|it| LAST_PASSES.contains(&it.as_str())).last();
            let stopped = printed.ok().filter(|it| last.is_none_or(|last| !pipeline(&it.log).contains(last)));
            let module = stopped.map(|it| self.read(it.code, label)).transpose()?;
            self.stops.insert(flag.clone(), module.filter(|it| it.source.format == Format::Mir));
        }
        Ok(self.stops[&flag].clone())
    }

    fn after(&mut self, pass: &str) -> Result<Option<Arc<Module>>> {
        // The passes that the target inserts behind the scheduler run before llc stops after it.
        let later = self.pipeline.iter().skip_while(|it| *it != pass).skip(1);
        for next in later.filter(|_| pass == Pass::Scheduler.name()).cloned().collect_vec() {
            if let Some(module) = self.stop("before", &next, &format!("after {pass}"))? {
                return Ok(Some(module));
            }
        }
        self.stage(format!("-stop-after={pass}"), &format!("after {pass}"))
    }

    /// The pass that a name of the pipeline stands for, if it is to be validated.
    fn audited(&self, name: &str) -> Option<Pass> {
        let pass = name.split(',').next()?.parse().ok()?;
        (Pass::ALL.contains(&pass) || self.scope.more_passes.contains(&pass)).then_some(pass)
    }

    fn run(&mut self) -> Result<()> {
        self.audit.is_partial = self.scope.extent != Extent::Whole;
        if let Extent::Passes(passes) = &self.scope.extent {
            return self.run_passes(passes);
        }
        let flags = self.scope.extent.flag().into_iter().chain([LIST_PASSES.into()]).collect_vec();
        let whole = self.llc.run(self.input, &flags, &mut self.audit.compile)?;
        self.audit.in_llc += self.audit.compile;
        self.audit.failure = whole.as_ref().err().cloned();
        // The passes before a crash can still be validated, but each run up to a hang would cost the time limit.
        if self.audit.failure.as_ref().is_some_and(|it| it.kind != FailureKind::Crash) {
            return Ok(());
        }
        self.pipeline = whole.as_ref().map(|it| pipeline(&it.log)).unwrap_or_default();
        let usual = Pass::ALL.iter().filter(|it| **it != Pass::WaitSgprHazards).map(|it| it.name().to_owned());
        let names = if self.pipeline.is_empty() { usual.collect() } else { self.pipeline.clone() };
        for name in names {
            let Some(pass) = self.audited(&name) else { continue };
            let Some(before) = self.stage(format!("-stop-before={name}"), &format!("before {name}"))? else { break };
            let Some(after) = self.after(&name)? else { break };
            self.validate(pass, name, [before, after])?;
        }
        let (Ok(whole), false) = (whole, self.audit.is_partial) else { return Ok(()) };
        let mut assembly = self.reader.text(&format!("{} (assembly)", self.input.display()), whole.code)?;
        let last = LAST_PASSES.into_iter().find(|it| self.pipeline.iter().any(|pass| pass == it));
        let last = last.map(|pass| self.after(pass)).transpose()?.flatten();
        last.iter().for_each(|mir| learn_from(mir, &mut assembly));
        let assembly = Arc::new(assembly);
        // Assembly hides only what the ordering rules need, and its own check covers LDS.
        let mut ordering = self.options.clone();
        (ordering.families, ordering.lds) = (vec![RuleFamily::Ordering], false);
        for (module, options) in [(assembly, self.options)].into_iter().chain(last.map(|it| (it, &ordering))) {
            let functions = self.check(&module, options)?;
            self.audit.finals.push(FinalAudit { module, functions });
        }
        self.blame_final_code()?;
        self.blame_lost_orders()?;
        if self.scope.only_compiler {
            self.excuse_input();
        }
        let place =
            |blame: &Blame| self.pipeline.iter().position(|it| Some(it) == blame.pass.as_ref()).unwrap_or(usize::MAX);
        self.audit.blames.sort_by_key(place);
        Ok(())
    }

    fn check(&self, module: &Module, options: &Options) -> Result<Vec<Report>> {
        module.functions.iter().map(|it| Ok(check(it, &*self.reader.spec.rules(&it.target)?, options))).collect()
    }

    /// Validates each pass of a list that llc runs by itself.
    fn run_passes(&mut self, passes: &[String]) -> Result<()> {
        let flag = |passes: &[String]| {
            format!("-run-pass={}", if passes.is_empty() { "none".to_owned() } else { passes.join(",") })
        };
        for (at, name) in passes.iter().enumerate() {
            let Some(pass) = self.audited(name) else { continue };
            let Some(before) = self.stage(flag(&passes[..at]), &format!("before {name}"))? else { break };
            let Some(after) = self.stage(flag(&passes[..=at]), &format!("after {name}"))? else { break };
            self.validate(pass, name.clone(), [before, after])?;
        }
        Ok(())
    }

    fn validate(&mut self, pass: Pass, name: String, [before, after]: [Arc<Module>; 2]) -> Result<()> {
        let options = validate::Options {
            check: self.options.clone(),
            pass: Some(pass),
            lanes_apart: true,
            new_hazards: pass.rearranges(),
            stops_early: false,
        };
        let functions = validate_modules(&before, &after, self.reader.spec, &options)?;
        let blame = |it: &validate::Difference| Blame {
            pass: Some(name.clone()),
            rule: it.rule.clone(),
            function: it.function.clone(),
        };
        self.audit.blames.extend(functions.iter().flat_map(|it| &it.findings).map(blame).unique());
        self.audit.passes.push(PassAudit { pass, name, modules: [before, after], functions });
        Ok(())
    }
}
