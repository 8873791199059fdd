//! Shrinks a file that shows a fault until no line can go, and makes a lit test of what is left.
//!
//! Lines are dropped in runs that halve in length. Dropping a wait would turn nearly any program into one with a
//! hazard, so a candidate counts only if it shows the *same* fault, in the sense that [`Fault`] states.

use crate::llc::Llc;
use itertools::Itertools;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Error, Format, Module, Reader, Result, Target, Trait};
use waitless_verify::needless::needless;
use waitless_verify::{Finding, Options, check};

/// A breach of a rule, and the program in which it was found.
pub struct Sighting {
    /// The finding, whose lines are those of `module`.
    pub finding: Finding,
    /// The checked program: the input, or what the compiler made of it.
    pub module: Module,
    /// Its target.
    pub target: Target,
    /// The group of the rule.
    pub family: RuleFamily,
}

/// What has to stay while a file shrinks.
pub enum Fault<'f> {
    /// The file breaks a rule: with the same lines in its witness, and the same repair.
    Breach,
    /// The file holds a wait that can be weakened: the same line, to the same wait.
    Needless,
    /// The compiler's output breaks a rule, between the same two opcodes.
    Compiled(&'f Llc),
}

/// Looks for one kind of fault in texts.
pub struct Reducer<'r> {
    /// Reads the texts. It must know the processor if they stop saying it.
    pub reader: Reader<'r>,
    /// What to look for.
    pub fault: Fault<'r>,
    /// The one rule to look at, if not the first that is broken.
    pub rule: Option<String>,
    /// The groups of rules to look at.
    pub options: Options,
}

/// A minimal test.
pub struct Reduced {
    /// Its text, with a RUN line.
    pub test: String,
    /// The command that shows the fault, with `%s` for the test.
    pub command: String,
    /// How many instructions it holds.
    pub instructions: usize,
    /// The breach in it; none for a needless wait.
    pub sighting: Option<Sighting>,
}

fn temporary(error: std::io::Error) -> Error {
    Error::new(format!("cannot write a temporary file: {error}"))
}

/// A word of a RUN line, in which neither a shell nor lit finds anything to expand.
pub fn quoted(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-+=,._/".contains(&byte));
    if is_plain {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''").replace('%', "%''").replace(['\n', '\r'], " "))
    }
}

/// The lines that are left when none, and no short run of them, can be dropped with `keeps` still true.
fn shrink<'l>(mut lines: Vec<&'l str>, mut keeps: impl FnMut(&[&'l str]) -> Result<bool>) -> Result<Vec<&'l str>> {
    let halves =
        std::iter::successors(Some(lines.len() / 2), |length| Some(length / 2)).take_while(|&length| length > 4);
    let mut lengths = halves.chain([1, 2, 3, 4]).collect_vec();
    loop {
        let before = lines.len();
        for &length in &lengths {
            let mut end = lines.len();
            while end > 0 {
                let start = end.saturating_sub(length);
                let candidate = [&lines[..start], &lines[end..]].concat();
                // Short runs are tried at every place, as brackets can only go in pairs.
                end = if keeps(&candidate)? {
                    lines = candidate;
                    start
                } else if length > 4 {
                    start
                } else {
                    end - 1
                };
            }
        }
        if lines.len() == before {
            return Ok(lines);
        }
        lengths = vec![1];
    }
}

impl Reducer<'_> {
    /// What a text, or the compiler's output for it, reads as. One that cannot be read in full shows no fault.
    fn module(&self, text: &str) -> Result<Option<Module>> {
        let bytes = match self.fault {
            Fault::Compiled(llc) => {
                let suffix = if text.lines().any(|line| line.starts_with("body:")) { ".mir" } else { ".ll" };
                let file = tempfile::Builder::new().suffix(suffix).tempfile().map_err(temporary)?;
                std::fs::write(&file, text).map_err(temporary)?;
                let Ok(printed) = llc.run(file.path(), &[], &mut Duration::default())? else { return Ok(None) };
                printed.code
            }
            _ => text.into(),
        };
        Ok(self.reader.text("the test", bytes).ok())
    }

    /// The breaches in a module.
    pub fn findings(&self, module: &Module) -> Result<Vec<(Finding, Target)>> {
        let mut found = Vec::new();
        for function in module.functions.iter().filter(|it| it.gaps.is_empty()) {
            let report = check(function, &*self.reader.spec.rules(&function.target)?, &self.options);
            let warnings = report.warnings.into_iter().filter(|_| self.rule.is_some());
            let wanted = report
                .findings
                .into_iter()
                .chain(warnings)
                .filter(|it| self.rule.as_ref().is_none_or(|rule| *rule == it.rule));
            found.extend(wanted.map(|finding| (finding, function.target.clone())));
        }
        Ok(found)
    }

    /// One description for each fault of a text, which is equal for the same fault in a shorter text.
    fn marks(&self, text: &str) -> Result<Vec<String>> {
        let Some(module) = self.module(text)? else { return Ok(Vec::new()) };
        let line = |line: u32| module.source.line(line).trim().to_owned();
        if let Fault::Needless = self.fault {
            let mut marks = Vec::new();
            for function in module.functions.iter().filter(|it| it.gaps.is_empty()) {
                let rules = self.reader.spec.rules(&function.target)?;
                // The nearest instructions that do something are what the wait seems to be for.
                let is_work = |inst: &&waitless_ir::Inst| !waitless_verify::needless::is_filler(inst, &rules);
                for change in needless(function, &rules, &self.options) {
                    let (earlier, later) = function.insts.split_at(change.index);
                    let around = [earlier.iter().rfind(is_work), later.first(), later.iter().find(is_work)];
                    let weaker = change.replacement.as_ref().map(|it| it.to_asm(&rules).ok());
                    marks.push(format!("{:?} {weaker:?}", around.map(|inst| inst.map(|it| line(it.line)))));
                }
            }
            return Ok(marks);
        }
        let opcode =
            |line| module.functions.iter().flat_map(|it| &it.insts).find(|it| it.line == line).map(|it| it.opcode.name);
        let mark = |(finding, _): (Finding, Target)| match self.fault {
            Fault::Compiled(_) => {
                format!("{} {:?} {:?}", finding.rule, finding.producer.map(opcode), opcode(finding.line))
            }
            _ => {
                let steps = finding.steps.iter().map(|step| line(step.line)).collect_vec();
                format!("{} {steps:?} {:?}", finding.rule, finding.repair.split(" line ").next())
            }
        };
        Ok(self.findings(&module)?.into_iter().map(mark).collect())
    }

    /// Reduces assembly or MIR, or with a compiler also IR, whose lines it drops one by one.
    pub fn reduce(&self, text: &str) -> Result<Reduced> {
        let absent = || {
            let place =
                if matches!(self.fault, Fault::Compiled(_)) { "the compiler fails, or its output" } else { "it" };
            Error::new(format!("there is nothing to reduce: {place} shows no such fault"))
        };
        let mark = self.marks(text)?.into_iter().next().ok_or_else(absent)?;
        let is_idle = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with([';', '#']);
        let (all, mut lines) = (text.lines().collect_vec(), text.lines().filter(|line| !is_idle(line)).collect_vec());
        let keeps = |lines: &[&str]| Ok(self.marks(&(lines.join("\n") + "\n"))?.contains(&mark));
        if !keeps(&lines)? {
            lines = all;
        }
        self.test_of(&(shrink(lines, keeps)?.join("\n") + "\n"))
    }

    /// Reduces IR with `llvm-reduce` first. `program` is this tool, by which that tells whether the fault is still there.
    pub fn reduce_ir(&self, text: &str, program: &Path) -> Result<Reduced> {
        let Fault::Compiled(llc) = self.fault else {
            return Err(Error::new("IR has no fault of its own; name a compiler with --llc"));
        };
        let first = self.module(text)?.map(|module| self.findings(&module)).transpose()?.into_iter().flatten().next();
        let Some((finding, target)) = first else { return self.reduce(text) };
        let directory = tempfile::tempdir().map_err(temporary)?;
        let [script, input, output] = ["test.sh", "input.ll", "output.ll"].map(|name| directory.path().join(name));
        let words = [llc.program.display().to_string()]
            .into_iter()
            .chain(llc.flags.iter().cloned())
            .map(|it| quoted(&it))
            .join(" ");
        let (program, rule) =
            (quoted(&program.display().to_string()), quoted(&format!("\"rule\":{}", serde_json::json!(finding.rule))));
        let test = format!(
            "{words} -o - \"$1\" | {program} check --no-certify --format json {} - | grep -qF {rule}\n",
            target_flags(&target)
        );
        std::fs::write(&script, test).and_then(|()| std::fs::write(&input, text)).map_err(temporary)?;
        let mut command = Command::new(self.reader.tools.find("llvm-reduce")?);
        command.args(["--test=/bin/sh", "--test-arg"]).arg(&script).arg("-o").arg(&output).arg(&input);
        // What it has reached by the time limit is still a start.
        self.reader.tools.run(command.current_dir(&directory))?;
        self.reduce(&std::fs::read_to_string(&output).unwrap_or_else(|_| text.to_owned()))
    }

    /// The text as a test that passes once the fault is mended.
    fn test_of(&self, text: &str) -> Result<Reduced> {
        let lost = || Error::new("the fault does not show twice in the same text");
        let module = self.module(text)?.ok_or_else(lost)?;
        let target = target_flags(&module.functions[0].target);
        let found = self.findings(&module)?.into_iter().next().filter(|_| !matches!(self.fault, Fault::Needless));
        let family = |(finding, target): &(Finding, Target)| {
            let rules = self.reader.spec.rules(target).ok()?;
            rules.rules.iter().find(|it| it.name == finding.rule).map(|it| it.family)
        };
        let only = found.as_ref().and_then(family);
        let rule = found.as_ref().map_or(String::new(), |it| format!(" --enable {}", quoted(&it.0.rule)));
        let checks =
            format!("waitless check {target}{}{rule}", only.map_or(String::new(), |it| format!(" --only {it}")));
        let command = match self.fault {
            Fault::Breach => format!("{checks} %s"),
            Fault::Needless => format!("{checks} --needless --format json %s | grep -F '\"needless\":[]'"),
            Fault::Compiled(llc) => {
                format!("llc {} -o - %s | {checks} -", llc.flags.iter().map(|it| quoted(it)).join(" "))
            }
        };
        let is_mir = text.lines().any(|line| line.trim_start().starts_with("body:"));
        let test = format!("{} RUN: {command}\n\n{text}", if is_mir { '#' } else { ';' });
        let own = self
            .reader
            .text("the test", test.clone().into())
            .ok()
            .filter(|it| is_mir || it.source.format == Format::Asm);
        let count =
            |module: &Module| module.functions.iter().flat_map(|it| &it.insts).filter(|it| !it.is(Trait::Meta)).count();
        let instructions = count(own.as_ref().unwrap_or(&module));
        // The lines of the witness are those of the test, with its RUN line.
        let module = self.module(&test)?.ok_or_else(lost)?;
        let found = self.findings(&module)?.into_iter().next().zip(only);
        let sighting = found.map(|((finding, target), family)| Sighting { finding, module, target, family });
        Ok(Reduced { test, command, instructions, sighting })
    }
}

fn target_flags(target: &Target) -> String {
    let mut hint = target.hint();
    hint.set("wavefrontsize64", target.wave_size() == 64);
    let features = if target.processor().major >= 10 { hint.stated_mattr() } else { target.mattr() };
    format!(
        "--mcpu {}{}",
        target.processor().name,
        if features.is_empty() { features } else { format!(" --mattr={features}") }
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use waitless_ir::{Spec, TargetHint};

    #[test]
    fn a_wait_that_is_too_weak_stays_with_the_two_instructions_that_it_fails() {
        let text = "k:\ns_mov_b32 s0, 0\nglobal_load_dword v0, v[2:3], off\nv_mov_b32 v9, 0\nglobal_load_dword v1, v[2:3], off\n\
            s_waitcnt vmcnt(2)\nv_mov_b32 v8, 0\nv_mov_b32 v4, v0\ns_endpgm\n";
        let spec = Spec::default();
        let reader = Reader::new(&spec, TargetHint::new(Some("gfx900"), None).unwrap());
        let reducer = Reducer { reader, fault: Fault::Breach, rule: None, options: Options::default() };
        let reduced = reducer.reduce(text).unwrap();
        let left = "global_load_dword v0, v[2:3], off\nglobal_load_dword v1, v[2:3], off\ns_waitcnt vmcnt(2)\nv_mov_b32 v4, v0\n";
        assert_eq!(reduced.test.split_once("\n\n").unwrap().1, left);
        assert_eq!(reduced.sighting.unwrap().finding.line, 6);
        assert!(reducer.reduce(&text.replace("vmcnt(2)", "vmcnt(1)")).is_err());
    }
}
