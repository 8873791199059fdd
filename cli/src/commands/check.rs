//! `waitless check`.

use crate::context::{Assumed, Context, Format, Only, Status};
use crate::inputs::{self, Input, Outcome, Progress};
use crate::savings::{self, Saving};
use crate::{output, render};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use std::fmt::Write;
use std::path::PathBuf;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Format as Language, Function, Part, Source};
use waitless_verify::{Finding, Options, Verdict};

/// Proves that every wait, wait state and fence is there, or shows a witness
#[derive(clap::Args)]
#[command(after_help = "Examples:
  waitless check kernel.s
  waitless check --mcpu gfx90a --only counters,wait-states kernel.mir
  waitless check --format json librocrand.so")]
pub struct Args {
    /// Assembly, MIR, code objects, bundles, libraries or directories; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    only: Only,
    /// Also lists the waits, nops and cache operations of safe functions that can be weakened or removed
    #[arg(long)]
    needless: bool,
    /// Skips z3's check of the invariants
    #[arg(long)]
    no_certify: bool,
    #[command(flatten)]
    assumed: Assumed,
}

/// Something about a line, with what locates it in a code object.
#[derive(Serialize)]
struct Placed<T> {
    #[serde(flatten)]
    item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<u64>,
    text: String,
}

impl<T> Placed<T> {
    fn new(item: T, line: u32, source: &Source) -> Self {
        let object = (source.format == Language::Object).then(|| source.name.clone());
        Placed { item, object, address: source.address(line), text: source.line(line).trim().to_owned() }
    }
}

#[derive(Serialize)]
struct Undecided {
    function: String,
    line: u32,
    reason: String,
}

#[derive(Serialize)]
struct FunctionResult {
    name: String,
    verdict: Verdict,
    target: String,
    assumptions: Vec<String>,
    omitted: usize,
}

/// All that is known of one input.
#[derive(Default, Serialize)]
struct FileResult {
    file: String,
    verdict: Option<Status>,
    checked: Vec<RuleFamily>,
    certified: bool,
    instructions: usize,
    functions: Vec<FunctionResult>,
    findings: Vec<Placed<Finding>>,
    warnings: Vec<Placed<Finding>>,
    unknowns: Vec<Placed<Undecided>>,
    needless: Vec<Placed<Saving>>,
    errors: Vec<String>,
    #[serde(skip)]
    text: String,
}

impl FileResult {
    fn failed(error: impl std::fmt::Display) -> FileResult {
        FileResult { errors: vec![format!("{error:#}")], ..FileResult::default() }
    }

    fn and(mut self, other: FileResult) -> FileResult {
        self.instructions += other.instructions;
        self.functions.extend(other.functions);
        self.findings.extend(other.findings);
        self.warnings.extend(other.warnings);
        self.unknowns.extend(other.unknowns);
        self.needless.extend(other.needless);
        self.errors.extend(other.errors);
        self.text += &other.text;
        self
    }

    fn summary(&self, status: Status) -> String {
        if self.functions.is_empty() {
            return String::new();
        }
        let counted = [
            (self.findings.len(), "violation"),
            (self.warnings.len(), "warning"),
            (self.unknowns.len(), "open question"),
            (self.needless.len(), "needless instruction"),
        ];
        let sizes = [(self.functions.len(), "function"), (self.instructions, "instruction")];
        let counts = counted
            .into_iter()
            .filter(|it| it.0 > 0)
            .chain(sizes)
            .map(|(count, noun)| render::count(count, noun))
            .join(", ");
        let targets = self.functions.iter().map(|it| &it.target).unique().join(", ");
        let mut text = format!("{}: {} ({counts}; {targets})\n", self.file, format!("{status:?}").to_lowercase());
        let unchecked = Options::default().families.into_iter().filter(|it| !self.checked.contains(it)).join(", ");
        if !unchecked.is_empty() {
            _ = writeln!(text, "  not checked: {unchecked}");
        }
        for assumption in self.functions.iter().flat_map(|it| &it.assumptions).unique() {
            let those: Vec<&str> = self
                .functions
                .iter()
                .filter(|it| it.assumptions.contains(assumption))
                .map(|it| it.name.as_str())
                .collect();
            let whom = if let [one] = those[..] { one.to_owned() } else { render::count(those.len(), "function") };
            _ = writeln!(text, "  assumed of {whom}: {assumption}");
        }
        text
    }
}

struct Job<'c> {
    context: &'c Context,
    options: Options,
    needless: bool,
}

impl Job<'_> {
    fn function(&self, function: &Function, source: &Source) -> anyhow::Result<FileResult> {
        let rules = self.context.spec.rules(&function.target)?;
        let report = waitless_verify::check(function, &rules, &self.options);
        let is_searched = self.needless && report.verdict == Verdict::Safe;
        let needless = if is_searched { savings::find(function, &rules, &self.options)? } else { Vec::new() };
        let text = || render::report(source, &report) + &needless.iter().map(|it| it.render(source)).join("");
        let placed =
            |findings: &[Finding]| findings.iter().map(|it| Placed::new(it.clone(), it.line, source)).collect();
        let undecided = |it: &waitless_ir::Remark| Undecided {
            function: report.name.clone(),
            line: it.line,
            reason: it.reason.clone(),
        };
        Ok(FileResult {
            text: if self.context.format == Format::Text { text() } else { String::new() },
            needless: needless
                .into_iter()
                .map(|it| (it.line, it))
                .map(|(line, it)| Placed::new(it, line, source))
                .collect(),
            findings: placed(&report.findings),
            warnings: placed(&report.warnings),
            unknowns: report.unknowns.iter().map(|it| Placed::new(undecided(it), it.line, source)).collect(),
            functions: vec![FunctionResult {
                name: report.name,
                verdict: report.verdict,
                target: function.target.to_string(),
                assumptions: report.assumptions,
                omitted: report.omitted,
            }],
            ..FileResult::default()
        })
    }

    fn part(&self, part: &Part, progress: &Progress) -> FileResult {
        self.context.reader().load(part).map_or_else(FileResult::failed, |module| {
            progress.add(module.functions.len());
            let check = |function: Function| {
                let result = self.function(&function, &module.source).unwrap_or_else(FileResult::failed);
                progress.step(&part.name);
                result
            };
            let all = module.functions.into_par_iter().map(check).reduce(FileResult::default, FileResult::and);
            FileResult { instructions: module.instructions, ..all }
        })
    }

    fn file(&self, (path, error): Input, progress: &Progress) -> Outcome {
        let file = path.display().to_string();
        let check = || {
            let bytes = error.map_or_else(|| inputs::read(&path), Err)?;
            let parts = self.context.reader().open(&file, &bytes)?;
            anyhow::Ok(
                parts.par_iter().map(|part| self.part(part, progress)).reduce(FileResult::default, FileResult::and),
            )
        };
        let all = check().unwrap_or_else(FileResult::failed);
        let verdicts = all.functions.iter().map(|it| it.verdict.into());
        let status = verdicts.max().filter(|_| all.errors.is_empty()).unwrap_or(Status::Unreadable);
        let (checked, certified) = (self.options.families.clone(), self.options.certify);
        let all = FileResult { file, verdict: Some(status), checked, certified, ..all };
        let text = if self.context.format == Format::Json {
            output::json(&all)
        } else {
            all.text.clone() + &all.summary(status)
        };
        Outcome { status, text, errors: all.errors }
    }
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let mut options = args.assumed.options();
    options.certify = !args.no_certify;
    args.only.select(&mut options);
    let job = Job { context, options, needless: args.needless };
    inputs::for_each(inputs::expand(&args.files), |input, progress| job.file(input, progress))
}
