//! Runs the real compiler, validates each pass that matters, and checks the final code.
//!
//! A pass is guilty if its output does not refine its input or fails its own obligation. A fault of the final code that
//! no such pass has is followed back through llc's other passes, to the one after which it stays.

use crate::llvm::llc::{Failure, FailureKind, Llc, pipeline};
use itertools::Itertools;
use serde::Serialize;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Class, Error, Format, Function, Module, Reader, Result, Trait};
use waitless_verify::validate::{self, Pass, Validation, validate_modules};
use waitless_verify::{Options, Report, Verdict, check};

/// What stands for the step from the last MIR to assembly.
const PRINTER: &str = "asm-printer";
/// The passes, latest first, after which llc prints the MIR that it is about to emit.
const LAST_PASSES: [&str; 3] = ["amdgpu-preload-kern-arg-prolog", "livedebugvalues", "branch-relaxation"];

/// One pass, validated.
pub struct PassAudit {
    /// The pass.
    pub pass: Pass,
    /// Its input and its output.
    pub modules: [Arc<Module>; 2],
    /// What is known of each function.
    pub functions: Vec<Validation>,
}

/// The final code in one of its forms, checked.
pub struct FinalAudit {
    /// The assembly, or the last MIR, which still shows atomic and volatile accesses.
    pub module: Arc<Module>,
    /// What is known of each function.
    pub functions: Vec<Report>,
}

/// A pass, and a rule that it breaks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
pub struct Blame {
    /// The pass; none if the input already lacks what no pass supplies, such as a fence or a wait in inline assembly.
    pub pass: Option<String>,
    /// The rule.
    pub rule: String,
    /// The function.
    pub function: String,
}

/// All that an audit finds.
#[derive(Default)]
pub struct Audit {
    /// The passes that this llc runs, in their order.
    pub passes: Vec<PassAudit>,
    /// The final code.
    pub finals: Vec<FinalAudit>,
    /// Who is at fault, the earliest pass first.
    pub blames: Vec<Blame>,
    /// The first run of llc that failed.
    pub failure: Option<Failure>,
    /// How long one whole compile takes.
    pub compile: Duration,
    /// How long all runs of llc take.
    pub in_llc: Duration,
    /// How long all else takes.
    pub outside_llc: Duration,
}

impl PassAudit {
    /// The gravest verdict of its functions.
    pub fn verdict(&self) -> Verdict {
        self.functions.iter().map(|it| it.verdict).max().unwrap_or(Verdict::Safe)
    }
}

impl Audit {
    /// The verdict on the final code, if there is any.
    pub fn final_verdict(&self) -> Option<Verdict> {
        self.finals.iter().flat_map(|it| &it.functions).map(|it| it.verdict).max()
    }

    /// The gravest verdict of all.
    pub fn verdict(&self) -> Verdict {
        let open = (self.failure.is_some() || self.final_verdict().is_none()).then_some(Verdict::Unknown);
        let blamed = (!self.blames.is_empty()).then_some(Verdict::Violation);
        let verdicts = self.passes.iter().map(PassAudit::verdict).chain(self.final_verdict());
        verdicts.chain(open).chain(blamed).max().unwrap_or(Verdict::Unknown)
    }

    /// The earliest pass that is at fault.
    pub fn guilty(&self) -> Option<&str> {
        self.blames.iter().find_map(|it| it.pass.as_deref())
    }
}

struct Auditor<'a> {
    input: &'a Path,
    llc: Llc,
    reader: Reader<'a>,
    options: &'a Options,
    /// llc's passes, in order.
    pipeline: Vec<String>,
    /// What has been read so far, as one pass's output is often the next one's input.
    known: Vec<Arc<Module>>,
    audit: Audit,
}

/// Audits the compilation of a file of IR, bitcode or MIR. `reader` has what the user says about the target.
///
/// # Errors
/// If llc cannot be started, refuses the file, or prints what cannot be read. A crash or a hang is part of the audit.
pub fn audit(input: &Path, llc: &Llc, reader: &Reader, options: &Options) -> Result<Audit> {
    let (start, mut llc, name) = (Instant::now(), llc.clone(), input.display().to_string());
    let reader = Reader { spec: reader.spec, hint: llc.aim(&reader.hint)?, tools: reader.tools.clone() };
    let (pipeline, known, audit) = Default::default();
    let mut auditor = Auditor { input, llc, reader, options, pipeline, known, audit };
    auditor.complete_flags().map_err(|error| error.in_file(&name))?;
    auditor.run()?;
    let mut audit = auditor.audit;
    audit.outside_llc = start.elapsed().saturating_sub(audit.in_llc);
    match audit.failure.as_ref().filter(|it| it.kind == FailureKind::Refusal) {
        Some(refusal) => Err(Error::new(refusal.to_string()).in_file(&name)),
        None => Ok(audit),
    }
}

impl Auditor<'_> {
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

    fn after(&mut self, pass: &str) -> Result<Option<Arc<Module>>> {
        self.stage(format!("-stop-after={pass}"), &format!("after {pass}"))
    }

    fn run(&mut self) -> Result<()> {
        let whole = self.llc.run(self.input, &["-debug-pass=Arguments".into()], &mut self.audit.compile)?;
        self.audit.in_llc += self.audit.compile;
        self.audit.failure = whole.as_ref().err().cloned();
        // The passes before a crash can still be validated, but each run up to a hang would cost the time limit.
        if self.audit.failure.as_ref().is_some_and(|it| it.kind != FailureKind::Crash) {
            return Ok(());
        }
        self.pipeline = whole.as_ref().map(|it| pipeline(&it.log)).unwrap_or_default();
        for pass in Pass::ALL {
            let is_listed = self.pipeline.iter().any(|it| it == pass.name());
            if (is_listed || self.pipeline.is_empty() && pass != Pass::WaitSgprHazards) && !self.validate(pass)? {
                break;
            }
        }
        let Ok(whole) = whole else { return Ok(()) };
        let assembly = self.read(whole.code, "assembly")?;
        let last = LAST_PASSES.into_iter().find(|it| self.pipeline.iter().any(|pass| pass == it));
        let last = last.map(|pass| self.after(pass)).transpose()?.flatten();
        // Assembly hides only what the ordering rules need, and its own check covers LDS.
        let mut ordering = self.options.clone();
        (ordering.families, ordering.lds) = (vec![RuleFamily::Ordering], false);
        for (module, options) in [(assembly, self.options)].into_iter().chain(last.map(|it| (it, &ordering))) {
            let functions = self.check(&module, options)?;
            self.audit.finals.push(FinalAudit { module, functions });
        }
        self.blame_final_code()?;
        self.blame_lost_orders()?;
        let place =
            |blame: &Blame| self.pipeline.iter().position(|it| Some(it) == blame.pass.as_ref()).unwrap_or(usize::MAX);
        self.audit.blames.sort_by_key(place);
        Ok(())
    }

    /// The final code no longer shows fences, so the orders that they gave are compared with si-insert-waitcnts' output.
    /// The passes in between may rewrite control flow and pseudo-instructions, about which nothing is claimed.
    fn blame_lost_orders(&mut self) -> Result<()> {
        let waited =
            self.audit.passes.iter().find(|it| it.pass == Pass::InsertWaitcnts).map(|it| it.modules[1].clone());
        let Some((waited, last)) = waited.zip(self.audit.finals.get(1).map(|it| it.module.clone())) else {
            return Ok(());
        };
        let options = validate::Options { check: self.options.clone(), lanes_apart: true, ..Default::default() };
        for before in &waited.functions {
            let rules = self.reader.spec.rules(&before.target)?;
            let is_cache_control =
                |line| before.insts.iter().any(|it| it.line == line && rules.meaning(it).is(Class::CacheControl));
            let lost = |after: &Function| {
                let mut findings = validate::validate(before, after, &rules, &options).findings.into_iter();
                findings.find(|it| {
                    ["wait-order-lost", "cache-policy-differs"].contains(&&*it.rule)
                        || it.before.iter().all(|&line| is_cache_control(line))
                })
            };
            if let Some(finding) = last.functions.iter().find(|it| it.name == before.name).and_then(lost) {
                let pass = self.origin(Pass::InsertWaitcnts, &before.name, |after| lost(after).is_some())?;
                self.audit.blames.push(Blame { pass, rule: finding.rule, function: finding.function });
            }
        }
        Ok(())
    }

    fn check(&self, module: &Module, options: &Options) -> Result<Vec<Report>> {
        module.functions.iter().map(|it| Ok(check(it, &*self.reader.spec.rules(&it.target)?, options))).collect()
    }

    /// Validates one pass, and says whether llc got through it.
    fn validate(&mut self, pass: Pass) -> Result<bool> {
        let Some(before) = self.stage(format!("-stop-before={}", pass.name()), &format!("before {}", pass.name()))?
        else {
            return Ok(false);
        };
        let Some(after) = self.after(pass.name())? else { return Ok(false) };
        let options = validate::Options {
            check: self.options.clone(),
            pass: Some(pass),
            lanes_apart: true,
            new_hazards: false,
            stops_early: false,
        };
        let functions = validate_modules(&before, &after, self.reader.spec, &options)?;
        let blame = |it: &validate::Difference| Blame {
            pass: Some(pass.name().into()),
            rule: it.rule.clone(),
            function: it.function.clone(),
        };
        self.audit.blames.extend(functions.iter().flat_map(|it| &it.findings).map(blame).unique());
        self.audit.passes.push(PassAudit { pass, modules: [before, after], functions });
        Ok(true)
    }

    fn blame_final_code(&mut self) -> Result<()> {
        let mut findings = Vec::new();
        for (function, report) in self.audit.finals.iter().flat_map(|it| it.module.functions.iter().zip(&it.functions))
        {
            findings.extend(report.findings.iter().map(|it| (it.clone(), function.target.clone())));
        }
        for (finding, target) in findings {
            let rules = self.reader.spec.rules(&target)?;
            let is_blamed =
                self.audit.blames.iter().any(|it| it.rule == finding.rule && it.function == finding.function);
            let Some(rule) = rules.rules.iter().find(|it| it.name == finding.rule && !is_blamed) else { continue };
            let owner = rule.pass;
            // An ordering rule also breaks where si-insert-waitcnts drops the wait that a fence asked for.
            let lost_wait =
                self.audit.blames.iter().find(|it| it.rule == "wait-order-lost" && it.function == finding.function);
            let mut options = self.options.clone();
            (options.families, options.certify) = (vec![rule.family], false);
            let is_broken = |function: &Function| {
                check(function, &rules, &options).findings.iter().any(|it| it.rule == finding.rule)
            };
            let pass = match lost_wait.filter(|_| owner == Pass::MemoryLegalizer) {
                Some(blame) => blame.pass.clone(),
                None => self.origin(owner, &finding.function, is_broken)?,
            };
            self.audit.blames.push(Blame { pass, rule: finding.rule, function: finding.function });
        }
        Ok(())
    }

    /// The pass after which a function stays broken, among those that follow the one that owes what it lacks.
    fn origin(&mut self, owner: Pass, name: &str, is_broken: impl Fn(&Function) -> bool) -> Result<Option<String>> {
        let Some(first) = self.pipeline.iter().position(|it| it == owner.name()) else {
            return Ok(Some(owner.name().to_owned()));
        };
        let mut guilty = PRINTER.to_owned();
        let later = self.pipeline[first..].to_vec();
        for pass in later.into_iter().rev() {
            // llc cannot stop after an analysis, and says so or prints assembly.
            let flag = format!("-stop-after={pass}");
            let Ok(printed) = self.llc.run(self.input, &[flag], &mut self.audit.in_llc)? else { continue };
            let module = self.read(printed.code, &format!("after {pass}"))?;
            match module.functions.iter().find(|it| it.name == name && module.source.format == Format::Mir) {
                Some(function) if is_broken(function) => guilty = pass,
                Some(_) => return Ok(Some(guilty)),
                None => {}
            }
        }
        // The owner has met its obligation and still leaves this, so it is the author's.
        Ok(None)
    }
}
