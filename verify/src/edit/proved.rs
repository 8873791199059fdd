//! The value that allows a program to be written out. Only this module makes one, from text that it has read back.

use crate::check::check;
use crate::check::hazard::Options;
use crate::check::machine::Machine;
use crate::check::races::check_workgroup;
use crate::check::report::{Report, Verdict};
use crate::edit::needless::is_repeated_cache_control;
use crate::edit::repair::{self, Change};
use crate::validate::keep::{self, is_filler, lost_order};
use itertools::Itertools;
use rayon::prelude::*;
use waitless_ir::{Class, Error, Format, Function, Inst, Mark, Module, Reader, Reg, Remark, Rules, Trait};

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
    /// What it assembles to, and that as it has been read back, if the input is a code object.
    object: Option<(Vec<u8>, Module)>,
    reports: Vec<Report>,
    changes: Vec<Change>,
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
        let proved = Proved::new(reader, module, Proved::read_back(reader, module, text, options)?, options, relation)?;
        match crate::validate::differing_data(module, &proved.module) {
            Some(Remark { line, reason }) => Err(proved.module.source.as_written(Error::at(line, reason)).into()),
            None => proved.assembled(reader, options),
        }
    }

    /// Repairs every function of a module, and proves the result safe.
    pub fn repaired(reader: &Reader, module: &Module, options: &Options) -> Result<Proved, Refusal> {
        module.source.format.writable().map_err(|error| error.in_file(&module.source.name))?;
        let repair = |function: &Function| {
            let rules = reader.spec.rules(&function.target)?;
            Ok(repair::repair(function, &rules, module.source.format, options))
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
        if module.source.format == Format::Asm {
            repair::unify(&mut functions, reader.spec)?;
        }
        waitless_ir::relink(&mut functions);
        // Checked here, what is left is reported on the lines of the input.
        let quick = options.uncertified();
        let left: Vec<_> = functions.par_iter().map(|it| safe(it, &*reader.spec.rules(&it.target)?, &quick)).collect();
        left.into_iter().try_for_each(|it| it.map(drop))?;
        let read = Proved::read_back(reader, module, module.print(&functions, reader.spec)?, options)?;
        for (meant, read) in functions.iter().zip(&read.functions) {
            keeps_vectors(meant, read)?;
            let has_distances = module.has_distances() || meant.insts.iter().any(|it| it.marked(Mark::Computed));
            if has_distances && !has_same_flow(meant, read) {
                let reason = "a jump of the result would lead elsewhere, as its distance cannot become a label".into();
                return Err(Refusal::Changed(meant.name.clone(), reason));
            }
        }
        // The lines of such a report would be those of a text that the user never sees.
        let proved =
            Proved::new(reader, module, read, options, |_, _, _| Ok(Vec::new())).map_err(|refusal| match refusal {
                Refusal::Unsafe(_) => {
                    Error::new(format!("in the repaired text, {refusal}")).in_file(&module.source.name).into()
                }
                other => other,
            })?;
        let mut changes = Vec::new();
        for (at, (input, repaired)) in module.functions.iter().zip(&functions).enumerate() {
            let rules = reader.spec.rules(&input.target)?;
            changes.extend(repair::changes(at, repaired, || check(input, &rules, &quick)));
        }
        Proved { changes, ..proved }.assembled(reader, options)
    }

    /// Makes the code object of a text that is the assembly of one, and proves that safe as well.
    fn assembled(self, reader: &Reader, options: &Options) -> Result<Proved, Refusal> {
        let Some((bytes, module)) = reader.assembled(&self.module)? else { return Ok(self) };
        let is_safe =
            |function: &Function| safe(function, &*reader.spec.rules(&function.target)?, &options.uncertified());
        let reports: Vec<_> = module.functions.par_iter().map(is_safe).collect();
        let refusal =
            |refusal: Refusal| Error::new(format!("as a code object, {refusal}")).in_file(&module.source.name);
        reports.into_iter().try_for_each(|it| it.map(drop)).map_err(refusal)?;
        Ok(Proved { object: Some((bytes, module)), ..self })
    }

    /// Reads a changed text, which must still assemble and have the functions of the original.
    fn read_back(reader: &Reader, original: &Module, text: Vec<u8>, options: &Options) -> Result<Module, Refusal> {
        let mut module = reader.changed(original, text)?;
        if options.names_lines() && original.object.is_some() {
            let cause = "a fact cannot name a line of a code object that is to be changed; disassemble it first";
            return Err(Error::new(cause).in_file(&original.source.name).into());
        }
        for (before, after) in original.functions.iter().zip(&mut module.functions) {
            after.counts_bytes = after.counts_bytes.or(before.counts_bytes.filter(|_| original.object.is_some()));
            if options.names_lines() {
                follow_lines(before, after, &*reader.spec.rules(&after.target)?);
            }
        }
        if module.source.bytes() != original.source.bytes() {
            module.confirm_distances(&reader.tools)?;
        }
        if let Some(Remark { line, reason }) = crate::validate::miscounted_bytes(original, &module) {
            return Err(original.source.as_written(Error::at(line, reason)).into());
        }
        let outline = |module: &Module| {
            module.functions.iter().map(|it| (it.name.clone(), it.target.clone(), it.entry)).collect_vec()
        };
        if outline(&module) != outline(original) {
            let error = Error::new("what was printed has other functions than the input");
            return Err(error.in_file(&original.source.name).into());
        }
        Ok(module)
    }

    fn new(
        reader: &Reader,
        original: &Module,
        module: Module,
        options: &Options,
        relation: impl Fn(&Function, &Function, &Rules) -> Result<Vec<String>, Refusal> + Sync,
    ) -> Result<Proved, Refusal> {
        let prove = |(before, after): (&Function, &Function)| {
            let rules = reader.spec.rules(&after.target)?;
            let mut report = safe(after, &rules, options)?;
            let assumed = relation(before, after, &rules)?;
            report.assumptions = report.assumptions.into_iter().chain(assumed).unique().collect();
            Ok(report)
        };
        let reports: Vec<Result<Report, Refusal>> =
            original.functions.par_iter().zip(&module.functions).map(prove).collect();
        Ok(Proved {
            reports: reports.into_iter().collect::<Result<_, _>>()?,
            module,
            object: None,
            changes: Vec::new(),
        })
    }

    /// The file to write: a code object if the input is one, and else the text.
    pub fn bytes(&self) -> &[u8] {
        self.object.as_ref().map_or(self.text(), |(bytes, _)| bytes)
    }

    /// The text, with the macros that its author has written.
    pub fn text(&self) -> &[u8] {
        self.module.source.written().bytes()
    }

    /// The code object as it was read back, if the input is one.
    pub fn object(&self) -> Option<&Module> {
        self.object.as_ref().map(|(_, module)| module)
    }

    /// What repair has added or changed.
    pub fn changes(&self) -> &[Change] {
        &self.changes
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
    let report = check_workgroup(function, rules, options);
    if report.verdict == Verdict::Safe { Ok(report) } else { Err(Refusal::Unsafe(Box::new(report))) }
}

/// Lets the user's facts about the lines of `before` find the same instructions in `after`, which has no others but
/// waits, nops and repairs.
fn follow_lines(before: &Function, after: &mut Function, rules: &Rules) {
    let mut lines = vec![0; after.insts.iter().map(|it| it.line as usize + 1).max().unwrap_or(0)];
    let mut sought = before.insts.iter().filter(|it| !is_filler(it, rules)).peekable();
    for inst in &after.insts {
        if let Some(old) = sought.next_if(|old| old.opcode == inst.opcode) {
            lines[inst.line as usize] = before.written_line(old);
        }
    }
    after.written_lines = lines.into();
}

/// Whether two functions have the same operations in the same blocks, and the same edges between those.
fn has_same_flow(meant: &Function, read: &Function) -> bool {
    let outline = |function: &Function| {
        let operations =
            |insts: &[Inst]| insts.iter().filter(|it| !it.is(Trait::Sopp)).map(|it| it.opcode.stem).collect_vec();
        function
            .blocks
            .iter()
            .map(|it| (it.successors.clone(), operations(&function.insts[it.insts.clone()])))
            .collect_vec()
    };
    outline(meant) == outline(read)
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
        if options.names_lines() {
            return refuse("only its waits may change, as a fact names a line".into());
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
