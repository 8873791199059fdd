//! The value that allows a program to be written out. Only this module makes one, from text that it has read back.

use crate::check::check;
use crate::check::hazard::Options;
use crate::check::machine::Machine;
use crate::check::report::{Report, Verdict};
use crate::edit::needless::is_repeated_cache_control;
use crate::validate::keep::{self, is_filler, lost_order};
use itertools::Itertools;
use rayon::prelude::*;
use waitless_ir::{Class, Error, Function, Inst, Mark, Module, Reader, Reg, Remark, Rules, Trait};

/// Why a candidate may not be written.
#[derive(Clone, Debug)]
pub enum Refusal {
    /// It cannot be printed, or what was printed cannot be read.
    Text(Error),
    /// A function is not proved safe.
    Unsafe(Box<Report>),
    /// A function is not proved to do what its original does, for this reason.
    Changed(String, String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal::Text(error)
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Refusal::Text(error) => error.fmt(f),
            Refusal::Unsafe(report) => {
                let findings = report.findings.iter().map(|it| (it.line, &it.message));
                let first = findings.chain(report.unknowns.iter().map(|it| (it.line, &it.reason))).next();
                write!(f, "{} is not proved safe", report.name)?;
                first.map_or(Ok(()), |(line, reason)| write!(f, ": line {line}: {reason}"))
            }
            Refusal::Changed(function, reason) => write!(f, "{function}: {reason}"),
        }
    }
}

impl std::error::Error for Refusal {}

/// A program whose text has been read back and proved.
pub struct Proved {
    module: Module,
    reports: Vec<Report>,
}

impl Proved {
    /// Proves that `functions`, printed in place of the module's own, are safe and do all that those do.
    pub fn optimised(
        reader: &Reader,
        module: &Module,
        functions: &[Function],
        options: &Options,
    ) -> Result<Proved, Refusal> {
        Proved::rewritten(reader, module, module.print(functions, reader.spec)?, options)
    }

    /// Proves that the functions of `text` are safe and do all that the module's do.
    pub fn rewritten(reader: &Reader, module: &Module, text: Vec<u8>, options: &Options) -> Result<Proved, Refusal> {
        let relation = |before: &_, after: &_, rules: &_| keeps_meaning(before, after, rules, options);
        let proved = Proved::new(reader, module, text, options, relation)?;
        match crate::validate::differing_data(module, &proved.module) {
            Some(Remark { line, reason }) => Err(Error::at(line, reason).in_file(&module.source.name).into()),
            None => Ok(proved),
        }
    }

    /// Repairs every function of a module, and proves the result safe.
    pub fn repaired(reader: &Reader, module: &Module, options: &Options) -> Result<Proved, Refusal> {
        module.source.format.writable().map_err(|error| error.in_file(&module.source.name))?;
        let repair = |function: &Function| {
            let rules = reader.spec.rules(&function.target)?;
            Ok(crate::edit::repair::repair(function, &rules, module.source.format, options))
        };
        // Each function first keeps the calling convention by itself, so that its callers need not make up for it.
        let alone = |function: &Function| {
            let repaired = repair(&Function { callees: Default::default(), ..function.clone() })?;
            Ok(Function { callees: function.callees.clone(), ..repaired })
        };
        let mut functions: Vec<Function> = module.functions.par_iter().map(alone).collect::<Result<_, Error>>()?;
        waitless_ir::relink(&mut functions);
        for function in functions.iter_mut().filter(|it| !it.callees.is_empty()) {
            *function = repair(function)?;
        }
        waitless_ir::relink(&mut functions);
        // Checked here, what is left is reported on the lines of the input.
        let quick = options.uncertified();
        let left: Vec<_> = functions.par_iter().map(|it| safe(it, &*reader.spec.rules(&it.target)?, &quick)).collect();
        left.into_iter().try_for_each(|it| it.map(drop))?;
        let proved =
            Proved::new(reader, module, module.print(&functions, reader.spec)?, options, |_, _, _| Ok(Vec::new()))?;
        functions.iter().zip(&proved.module.functions).try_for_each(|(meant, read)| keeps_vectors(meant, read))?;
        Ok(proved)
    }

    fn new(
        reader: &Reader,
        original: &Module,
        text: Vec<u8>,
        options: &Options,
        relation: impl Fn(&Function, &Function, &Rules) -> Result<Vec<String>, Refusal> + Sync,
    ) -> Result<Proved, Refusal> {
        let module = reader.text(&original.source.name, text)?;
        if module.source.bytes() != original.source.bytes() {
            module.confirm_distances(&reader.tools)?;
        }
        if let Some(Remark { line, reason }) = crate::validate::miscounted_bytes(original, &module) {
            return Err(Error::at(line, reason).in_file(&original.source.name).into());
        }
        let outline = |module: &Module| {
            module.functions.iter().map(|it| (it.name.clone(), it.target.clone(), it.entry)).collect_vec()
        };
        if outline(&module) != outline(original) {
            let error = Error::new("what was printed has other functions than the input");
            return Err(error.in_file(&original.source.name).into());
        }
        let prove = |(before, after): (&Function, &Function)| {
            let rules = reader.spec.rules(&after.target)?;
            let mut report = safe(after, &rules, options)?;
            let assumed = relation(before, after, &rules)?;
            report.assumptions = report.assumptions.into_iter().chain(assumed).unique().collect();
            Ok(report)
        };
        let reports: Vec<Result<Report, Refusal>> =
            original.functions.par_iter().zip(&module.functions).map(prove).collect();
        Ok(Proved { reports: reports.into_iter().collect::<Result<_, _>>()?, module })
    }

    /// The text to write.
    pub fn bytes(&self) -> &[u8] {
        self.module.source.bytes()
    }

    /// The program as it was read back.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// What `check` says of each function: its assumptions and warnings.
    pub fn reports(&self) -> &[Report] {
        &self.reports
    }
}

fn safe(function: &Function, rules: &Rules, options: &Options) -> Result<Report, Refusal> {
    let report = check(function, rules, options);
    if report.verdict == Verdict::Safe { Ok(report) } else { Err(Refusal::Unsafe(Box::new(report))) }
}

/// A mode, such as the banks of VGPRs, can make the text of a repair name other registers than were meant.
fn keeps_vectors(meant: &Function, read: &Function) -> Result<(), Refusal> {
    fn vectors(function: &Function) -> impl Iterator<Item = (u32, Reg)> {
        let named =
            function.insts.iter().flat_map(|inst| inst.reads().chain(inst.writes()).map(|reg| (inst.line, reg)));
        named.filter(|&(_, reg)| Reg::VECTORS.contains(reg))
    }
    let differing = vectors(meant).zip(vectors(read)).find(|((_, meant), (_, read))| meant != read);
    let Some(((_, reg), (line, other))) = differing else { return Ok(()) };
    let reason = format!("a repair needs {reg}, but on line {line} of the result a mode makes that {other}");
    Err(Refusal::Changed(meant.name.clone(), reason))
}

/// Whether [`Proved::optimised`] can be expected to accept a candidate. It prints nothing, and allows nothing.
pub fn admits(before: &Function, after: &Function, rules: &Rules, options: &Options) -> Result<(), Refusal> {
    safe(after, rules, &options.uncertified())?;
    keeps_meaning(before, after, rules, options).map(drop)
}

/// The index in `after` of each instruction of `before`, if they differ only in waits, nops and idle cache operations.
fn pair_in_place(before: &Machine, after: &Function) -> Option<Vec<Option<usize>>> {
    let (function, rules) = (before.function, before.rules);
    let matters = |inst: &Inst| !(is_filler(inst, rules) || inst.is(Trait::Meta) && inst.operands.is_empty());
    let mut partners = vec![None; function.insts.len()];
    for (old, new) in function.blocks.iter().zip(&after.blocks) {
        let mut others = new.insts.clone().filter(|&at| matters(&after.insts[at])).peekable();
        for index in old.insts.clone().filter(|&at| matters(&function.insts[at])) {
            let inst = &function.insts[index];
            // What a compiler has said of an access of assembly is not in the text.
            let is_same =
                |other: &Inst| other.same_as(inst) && (other.memory == inst.memory || inst.marked(Mark::Plain));
            partners[index] = others.next_if(|&at| is_same(&after.insts[at]));
            let may_go = || rules.meaning(inst).is(Class::CacheControl) && is_repeated_cache_control(before, index);
            if partners[index].is_none() && !may_go() {
                return None;
            }
        }
        if others.next().is_some() {
            return None;
        }
    }
    Some(partners)
}

/// Proves that `after` computes what `before` does, keeps its orders, and earns no warning that it does not.
/// Returns what that rests on.
fn keeps_meaning(
    before: &Function,
    after: &Function,
    rules: &Rules,
    options: &Options,
) -> Result<Vec<String>, Refusal> {
    let refuse = |reason: String| Err(Refusal::Changed(before.name.clone(), reason));
    if !before.blocks.iter().map(|it| &it.successors).eq(after.blocks.iter().map(|it| &it.successors)) {
        return refuse("its control flow has changed".into());
    }
    let declared = before.allowance(rules).and(after.launch.declared());
    let provided =
        [(Reg::SGPRS, declared.map(|it| it.sgprs)), (Reg::VGPRS, declared.map(|it| it.vgprs)), (Reg::AGPRS, None)];
    let is_short = |&(file, count): &(Reg, Option<u32>)| {
        after.named_registers(file) > before.named_registers(file).max(count.unwrap_or(0))
    };
    if provided.iter().any(is_short) || !before.allows(&after.launch, rules) {
        return refuse("it would use more registers than the input can at its occupancy".into());
    }
    let (old, new) = (Machine::new(before, rules), Machine::new(after, rules));
    if let Some(rule) = super::doubts::new_doubt(before, after, rules, options) {
        return refuse(format!("it would break {rule}, which the input does not"));
    }
    let Some(partners) = pair_in_place(&old, after) else {
        if let Some(inst) = before.insts.iter().find(|inst| inst.marked(Mark::Anchored)) {
            return refuse(format!("only its waits may change, as the place of line {} has a meaning", inst.line));
        }
        let options = crate::validate::Options { check: options.clone(), stops_early: true, ..Default::default() };
        let validation = crate::validate(before, after, rules, &options);
        let findings = validation.findings.iter().map(|it| (it.line, &it.message));
        let first = findings.chain(validation.unknowns.iter().map(|it| (it.line, &it.reason))).next();
        return match first {
            Some((line, reason)) => refuse(format!("line {line} of the result: {reason}")),
            None => Ok(validation.assumptions),
        };
    };
    if let Some(found) = keep::disturbed(&old, &new, &partners, &keep::pins(&old, options)) {
        return refuse(format!("line {}: {}", before.insts[found.index].line, found.reason));
    }
    if let Some((index, rule)) = keep::exposed(&old, &new) {
        let line = after.insts[index].line;
        return refuse(format!("line {line} of the result leaves less distance for {rule} than the input does"));
    }
    let Some(lost) = lost_order(&old, &new, |index| partners[index], &[], options) else { return Ok(Vec::new()) };
    let line = |index: usize| format!("line {}", before.insts[index].line);
    let first = lost.first.map_or("what the caller started".into(), line);
    refuse(format!("{first} would no longer complete before {}", lost.second.map_or("the end".into(), line)))
}
