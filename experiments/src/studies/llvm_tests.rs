//! Compares the checker with LLVM's wait and hazard passes, on LLVM's own MIR tests.
//!
//! Each RUN line is run with the installed llc. Its output should be safe under that pass's group of rules, and where
//! a hazard pass changed a function, its input should be a violation.

use crate::studies::kernels::{FORMAT, at, file_name, files};
use crate::studies::share::Share;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::path::Path;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Function, Inst, Module, Reader, Result, Spec, TargetHint, Tools, Trait, Value};
use waitless_verify::{Options, Report, Verdict, check};

/// The passes, with the rules that each looks after.
const PASSES: [(&str, RuleFamily); 3] = [
    ("si-insert-waitcnts", RuleFamily::Counters),
    ("post-RA-hazard-rec", RuleFamily::WaitStates),
    ("amdgpu-wait-sgpr-hazards", RuleFamily::WaitStates),
];

/// One function under one RUN line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Row {
    pub file: String,
    pub function: String,
    pub target: String,
    pub passes: String,
    /// The verdict on llc's output.
    pub output: Verdict,
    /// The verdict on the input, if a hazard pass changed it.
    pub changed_input: Option<Verdict>,
    /// The rules or reasons behind a verdict that is not the expected one, or else the instructions that llc added.
    pub cause: String,
}

/// The totals, and the functions on which the checker and llc disagree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Results {
    pub format: u32,
    pub outputs: usize,
    pub outputs_safe: usize,
    pub changed_inputs: usize,
    pub changed_inputs_violating: usize,
    pub rows: Vec<Row>,
}

/// The arguments of each RUN line that runs one of the passes, without those about files and verification.
pub(crate) fn runs(text: &str, passes: &[&str]) -> Vec<Vec<String>> {
    let arguments = |line: &str| {
        let (_, commands) = line.split_once("RUN:")?;
        let command = commands.split('|').next()?.replace("-run-pass ", "-run-pass=").replace("-passes=", "-run-pass=");
        let is_kept = |word: &&str| word.len() > 2 && word.starts_with('-') && !word.contains("verify");
        let words = command.split_whitespace().filter(is_kept);
        Some(words.map(|word| word.replace(['"', '\''], "")).sorted().collect_vec())
    };
    let is_wanted = |run: &Vec<String>| run.iter().any(|word| passes.iter().any(|pass| word.contains(pass)));
    text.lines().filter_map(arguments).filter(is_wanted).unique().collect()
}

fn causes(report: &Report) -> String {
    let warnings =
        report.warnings.iter().filter(|_| report.verdict == Verdict::Safe).map(|it| format!("warning {}", it.rule));
    let rules = report.findings.iter().map(|it| it.rule.clone()).chain(warnings);
    rules.chain(report.unknowns.iter().map(|it| it.reason.clone())).unique().join("; ")
}

/// A test and what llc makes of it under one RUN line, and the passes that this names.
pub(crate) fn compile(
    path: &Path,
    text: &str,
    run: &[String],
    spec: &Spec,
    tools: &Tools,
) -> Result<([Module; 2], String)> {
    let values = |key: &str| run.iter().filter_map(|word| word.strip_prefix(key)).join(",");
    let (mut mcpu, mut mattr, passes) = (values("-mcpu="), values("-mattr="), values("-run-pass="));
    if mcpu.is_empty() {
        // Without a processor, llc goes by the triple, or by a feature that names a generation.
        let default = if values("-mtriple=").contains("amdhsa") { "generic-hsa" } else { "generic" };
        (mcpu, mattr) =
            if mattr.contains("volcanic-islands") { ("tonga".into(), String::new()) } else { (default.into(), mattr) };
    }
    let mut hint = TargetHint::new(Some(&mcpu), Some(&mattr))?;
    hint.set("wavefrontsize64", hint.target()?.wave_size() == 64);
    let (reader, file) = (Reader::new(spec, hint), file_name(path));
    let printed = tools
        .filter("llc", &[run, &["-x=mir".into(), "-o=-".into()]].concat(), text.as_bytes())
        .map_err(|it| it.in_file(&file))?;
    Ok(([reader.text(&file, text.into())?, reader.text(&file, printed)?], passes))
}

fn compare(path: &Path, text: &str, run: &[String], spec: &Spec, tools: &Tools) -> Result<Vec<Row>> {
    let (([before, after], passes), file) = (compile(path, text, run, spec, tools)?, file_name(path));
    let mut options = Options::default();
    options.families = PASSES.iter().filter(|(name, _)| passes.contains(name)).map(|&(_, family)| family).collect();
    let row = |new: &Function| {
        let (rules, old) = (spec.rules(&new.target)?, before.functions.iter().find(|old| old.name == new.name));
        // llc numbers virtual registers anew, which is no change.
        let unnumbered = |inst: &Inst| {
            let mut inst = inst.clone();
            inst.operands.retain(|operand| !matches!(operand.value, Value::Virtual(_)));
            inst
        };
        let issued =
            |function: &Function| function.insts.iter().filter(|it| !it.is(Trait::Meta)).map(unnumbered).collect_vec();
        let is_same = |old: &Function| {
            issued(old).len() == issued(new).len()
                && issued(old).iter().zip(&issued(new)).all(|(old, new)| old.same_as(new))
        };
        let changed = old.filter(|old| options.families.contains(&RuleFamily::WaitStates) && !is_same(old));
        let (output, input) = (check(new, &rules, &options), changed.map(|old| check(old, &rules, &options)));
        let added = || {
            let old = changed.map(issued).unwrap_or_default();
            let names =
                issued(new).into_iter().filter(|new| !old.iter().any(|old| old.same_as(new))).map(|it| it.opcode.name);
            format!("llc adds {}", names.unique().join(", "))
        };
        let cause = match &input {
            Some(input) if output.verdict == Verdict::Safe => {
                Some(causes(input)).filter(|it| !it.is_empty()).unwrap_or_else(added)
            }
            _ => causes(&output),
        };
        let (function, target) = (new.name.clone(), new.target.to_string());
        Ok(Row {
            file: file.clone(),
            function,
            target,
            passes: passes.clone(),
            output: output.verdict,
            changed_input: input.map(|it| it.verdict),
            cause,
        })
    };
    after.functions.iter().map(row).collect()
}

/// Runs the tests of a directory.
pub fn run(directory: &Path, spec: &Spec, tools: &Tools, share: &Share) -> Result<Results> {
    let file = |path: &std::path::PathBuf| {
        let text = at(path, std::fs::read_to_string(path))?;
        let runs = runs(&text, &PASSES.map(|(name, _)| name));
        runs.iter().map(|run| compare(path, &text, run, spec, tools)).flatten_ok().collect::<Result<Vec<Row>>>()
    };
    let mut rows: Vec<Row> = share.map(&files(directory, ".mir")?, file)?.concat();
    let count = |is: fn(&Row) -> bool| rows.iter().filter(|row| is(row)).count();
    let (outputs, outputs_safe) = (rows.len(), count(|row| row.output == Verdict::Safe));
    let changed_inputs = count(|row| row.changed_input.is_some());
    let changed_inputs_violating = count(|row| row.changed_input == Some(Verdict::Violation));
    rows.retain(|row| row.output != Verdict::Safe || row.changed_input.is_some_and(|it| it != Verdict::Violation));
    Ok(Results { format: FORMAT, outputs, outputs_safe, changed_inputs, changed_inputs_violating, rows })
}
