//! `waitless check`.

mod baseline;
mod queries;
mod result;
mod sarif;
mod savings;

use crate::batch::{self, Printout, Progress};
use crate::context::{Assumed, Context, Only};
use crate::inputs::{Input, Shard};
use crate::output::{self, Format};
use crate::page::Page;
use crate::status::Status;
use crate::{render, walk};
use annotate_snippets::Level;
use baseline::Baseline;
use queries::Queries;
use rayon::prelude::*;
use result::{FileResult, FunctionResult, Placed, Undecided};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use waitless_ir::{Contents, Function, Part, Remark, Source};
use waitless_verify::{Finding, Options, Report, Verdict};

/// How much of a code object is read at a time.
const PIECE_BYTES: u64 = 3 << 20;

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
    /// Also writes each function's proof obligations to this directory, in SMT-LIB; the answer `unsat` is the proof
    #[arg(long, value_name = "DIR", conflicts_with = "no_certify")]
    emit_smt: Option<PathBuf>,
    /// Accepts the findings in FILE, the JSON of an earlier run: only new ones set the exit status
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Takes only the K-th of N equal runs of the files; the outputs of 1/N to N/N, joined, are that of one run
    #[arg(long, value_name = "K/N", default_value = "1/1", hide_default_value = true)]
    shard: Shard,
    /// Also writes a page that shows the code with its findings, their paths and its stalls
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    assumed: Assumed,
}

struct Job<'c> {
    context: &'c Context,
    options: Options,
    needless: bool,
    baseline: Baseline,
    page: Option<Page>,
    queries: Option<Queries>,
    /// The results so far, where they make one document.
    kept: Mutex<Vec<FileResult>>,
}

impl Job<'_> {
    fn function(&self, function: &Function, source: &Source) -> anyhow::Result<(FileResult, Report)> {
        let rules = self.context.spec.rules(&function.target)?;
        let report = waitless_verify::check(function, &rules, &self.options);
        self.queries.iter().for_each(|queries| queries.add(function, source, &report));
        let is_searched = self.needless && report.verdict == Verdict::Safe;
        let needless = if is_searched { savings::find(function, &rules, &self.options)? } else { Vec::new() };
        let is_shown = self.context.format == Format::Text;
        let show = |render: &dyn Fn() -> String| if is_shown { render() } else { String::new() };
        let placed = |findings: &[Finding], level: Level| {
            let one = |it: &Finding| {
                Placed::new(it.clone(), it.line, source, show(&|| render::finding(source, it, level.clone())))
            };
            findings.iter().map(one).collect()
        };
        let undecided = |it: &Remark| {
            let item = Undecided { function: report.name.clone(), line: it.line, reason: it.reason.clone() };
            Placed::new(item, it.line, source, show(&|| render::unknown(source, &report.name, it)))
        };
        let saving = |it: savings::Saving| {
            let (line, shown) = (it.line, show(&|| it.render(source)));
            Placed::new(it, line, source, shown)
        };
        let result = FileResult {
            findings: placed(&report.findings, render::violation()),
            warnings: placed(&report.warnings, Level::WARNING),
            unknowns: report.unknowns.iter().map(undecided).collect(),
            needless: needless.into_iter().map(saving).collect(),
            functions: vec![FunctionResult {
                name: report.name.clone(),
                verdict: report.verdict,
                target: function.target.to_string(),
                assumptions: report.assumptions.clone(),
                omitted: report.omitted,
                certified: report.certified.invariants,
                trusted: report.certified.trusted.clone(),
            }],
            ..FileResult::default()
        };
        Ok((result, report))
    }

    fn part(&self, part: &Part, progress: &Progress) -> FileResult {
        // One piece at a time, as its functions keep all threads busy.
        let check = |pieces: &[Part]| {
            let results = pieces.iter().map(|it| self.piece(it, progress).unwrap_or_else(FileResult::failed));
            results.fold(FileResult::default(), FileResult::and)
        };
        part.in_pieces(PIECE_BYTES, check).unwrap_or_else(FileResult::failed)
    }

    fn piece(&self, part: &Part, progress: &Progress) -> anyhow::Result<FileResult> {
        let module = self.context.reader().load(part)?;
        crate::context::warn_of_stray_facts(&self.options, &module);
        progress.add(module.functions.len());
        let check = |function| self.function(function, &module.source);
        let checked = module.functions.par_iter().map(check).inspect(|_| progress.step(&part.name));
        let (results, reports): (Vec<FileResult>, Vec<Report>) = checked.collect::<anyhow::Result<_>>()?;
        self.page.iter().try_for_each(|page| page.add(&module, &reports, &self.context.spec, &Default::default()))?;
        let size = FileResult { instructions: module.instructions, ..FileResult::default() };
        Ok(results.into_iter().fold(size, FileResult::and))
    }

    fn file(&self, input: Input, progress: &Progress) -> Printout {
        let file = input.path.display().to_string();
        let check = || {
            let bytes = input.read()?;
            let Contents { parts, left_out } = self.context.reader().contents(&file, &bytes)?;
            let all = parts.par_iter().map(|it| self.part(it, progress)).reduce(FileResult::default, FileResult::and);
            anyhow::ensure!(!all.functions.is_empty() || !all.errors.is_empty(), "{file}: it holds no instructions");
            Ok(FileResult { left_out, ..all })
        };
        let all = check().unwrap_or_else(FileResult::failed);
        let verdicts = all.functions.iter().map(|it| it.verdict.into());
        let status = verdicts.max().filter(|_| all.errors.is_empty()).unwrap_or(Status::Unreadable);
        let certified = status == Status::Safe && all.functions.iter().all(|it| it.certified);
        let checked = self.options.families.clone();
        let mut all = FileResult { format: result::FORMAT, file, verdict: Some(status), checked, certified, ..all };
        let (left, errors) = (self.baseline.apply(&mut all), all.errors.clone());
        let text = match self.context.format {
            _ if self.context.sarif => String::new(),
            Format::Json => output::json(&all),
            Format::Text if self.needless && status == Status::Safe && all.needless.is_empty() => {
                all.text(status) + "  nothing in it is needless\n"
            }
            Format::Text => all.text(status),
        };
        self.kept.lock().unwrap_or_else(PoisonError::into_inner).extend(self.context.sarif.then_some(all));
        Printout { status: if status == Status::Unreadable { status } else { left }, text, errors }
    }
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let mut options = args.assumed.options();
    (options.certify, options.keeps_obligations) = (!args.no_certify, args.emit_smt.is_some());
    args.only.select(&mut options);
    let baseline = args.baseline.as_deref().map(Baseline::read).transpose()?.unwrap_or_default();
    let job = Job {
        context,
        options,
        needless: args.needless,
        baseline,
        page: args.html.is_some().then(Page::default),
        queries: args.emit_smt.is_some().then(Queries::default),
        kept: Mutex::default(),
    };
    let files = args.shard.take(walk::expand(&args.files, &context.reader()));
    let paths = files.iter().map(|it| &it.path).chain(&args.baseline).chain(&context.spec_files);
    output::keep_apart(args.html.as_deref(), paths)?;
    let status = batch::for_each(files, |input, progress| job.file(input, progress))?;
    job.page.zip(args.html).map_or(Ok(()), |(page, path)| page.write(&path))?;
    job.queries.zip(args.emit_smt).map_or(Ok(()), |(queries, folder)| queries.write(&folder))?;
    if context.sarif {
        let mut results = job.kept.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by(|left, right| left.file.cmp(&right.file));
        output::print(output::json(&sarif::log(&results, &context.spec.list_rules(None)?)))?;
    }
    Ok(status)
}
