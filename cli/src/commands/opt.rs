//! `waitless opt`.

use super::cost::ModelArgs;
use crate::context::{Assumed, Context};
use crate::output::{self, Format};
use crate::render;
use crate::status::Status;
use itertools::Itertools;
use serde_json::json;
use std::cmp::Reverse;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use waitless_ir::Source;
use waitless_search::{Declined, Family, FunctionOutcome, Optimised, Rewrite, Settings, Use, optimise};
use waitless_verify::Report;

/// Searches for faster code, proves it, and writes it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  waitless opt kernel.s -o faster.s
  waitless opt --only waits --diff kernel.s
  waitless opt --assume plain-accesses --explain --effort 8 kernel.s -o faster.s")]
pub struct Args {
    /// Assembly or MIR; - is standard input
    file: PathBuf,
    /// Where the result goes, once it is proved; - is standard output
    #[arg(short, long, value_name = "OUT", required_unless_present = "diff")]
    output: Option<PathBuf>,
    /// The families of rewrites: waits, motion, merges [default: all]
    #[arg(long, value_delimiter = ',', value_name = "LIST", value_parser = family)]
    only: Vec<Family>,
    /// Rewrites to leave out, by the names that --explain gives
    #[arg(long, value_delimiter = ',', value_name = "LIST", value_parser = rewrite)]
    without: Vec<Rewrite>,
    /// How many partial schedules the search keeps, as a factor; its time grows in step
    #[arg(long, value_name = "N", default_value_t = Settings::default().effort, value_parser = clap::value_parser!(u32).range(1..=256))]
    effort: u32,
    /// Stops searching after this long, and proves what has been found; the output may then differ between runs
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,
    /// Also rewrites inline assembly, and reorders blocks that hold a scheduling barrier
    #[arg(long)]
    move_pinned: bool,
    /// Lists each region with its bound, and the rewrites behind each change
    #[arg(long)]
    explain: bool,
    /// Prints the change as a patch
    #[arg(long)]
    diff: bool,
    /// Also writes a page that shows the input beside the result
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    assumed: Assumed,
    #[command(flatten)]
    model: ModelArgs,
}

fn family(word: &str) -> Result<Family, &'static str> {
    word.parse().map_err(|_| "the families are waits, motion and merges")
}

fn rewrite(word: &str) -> Result<Rewrite, String> {
    let optional = || Rewrite::all().filter(|rewrite| rewrite.family().is_some());
    optional()
        .find(|it| it.to_string() == word)
        .ok_or_else(|| format!("these can be left out: {}", optional().join(", ")))
}

fn seconds(word: &str) -> Result<Duration, &'static str> {
    word.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok()).ok_or("this is no number of seconds")
}

impl Args {
    fn settings(&self) -> Settings {
        let mut settings = self.without.iter().copied().fold(Settings::default(), Settings::without);
        (settings.effort, settings.move_pinned) = (self.effort, self.move_pinned);
        settings.deadline = self.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        if self.only.is_empty() { settings } else { settings.only(&self.only) }
    }
}

fn refuse(context: &Context, source: &Source, reports: &[Report]) -> (Status, String) {
    let (file, verdict) =
        (&source.name, reports.iter().map(|it| Status::from(it.verdict)).max().unwrap_or(Status::Unknown));
    let text = match (context.format, verdict) {
        (Format::Json, _) => output::json(&json!({
            "file": file, "verdict": verdict, "findings": reports.iter().flat_map(|it| &it.findings).collect_vec(),
            "unknowns": reports.iter().flat_map(|it| &it.unknowns).collect_vec(),
        })),
        (Format::Text, verdict) => {
            let why = if verdict == Status::Violation {
                "is not safe; `waitless fix` repairs it"
            } else {
                "could not be proved safe"
            };
            reports.iter().map(|it| render::report(source, it)).join("")
                + &format!("{file}: the input {why}. Nothing is written\n")
        }
    };
    (verdict, text)
}

fn explain(function: &FunctionOutcome, source: &Source, text: &mut String) -> std::fmt::Result {
    let list = |uses: &[Use], text: &mut String| {
        uses.iter().try_for_each(|it| {
            let line = source.line(it.line);
            let code = line.split(';').next().unwrap_or_default().trim();
            writeln!(text, "      {:<14} line {}: {code}", it.rewrite.to_string(), it.line)
        })
    };
    if !function.rewrites.is_empty() {
        writeln!(text, "    across blocks:")?;
        list(&function.rewrites, text)?;
    }
    function.regions.iter().try_for_each(|it| {
        let ((first, last), before, after) = (it.lines, it.cycles_before, it.cycles_after);
        let (runs, bound, claim) = (it.runs, it.lower_bound, it.claim);
        writeln!(text, "    lines {first}-{last}, {runs:.2} runs: {before} -> {after}, bound {bound}; {claim}")?;
        list(&it.rewrites, text)
    })
}

fn describe(optimised: &Optimised, source: &Source, explains: bool) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for function in &optimised.functions {
        let FunctionOutcome { name, cycles_before: before, cycles_after: after, lower_bound: bound, .. } = function;
        let gain = if *before > 0.0 { 100.0 * (before - after) / before } else { 0.0 };
        writeln!(
            text,
            "{}: {name}: {before:.0} -> {after:.0} modelled cycles ({gain:.1}% less), lower bound {bound:.0}",
            source.name
        )?;
        let claims = function.regions.iter().map(|it| it.claim.to_string()).counts();
        for (claim, count) in claims.into_iter().sorted_by_key(|(claim, count)| (Reverse(*count), claim.clone())) {
            writeln!(text, "  {}: {claim}", render::count(count, "region"))?;
        }
        for remark in &function.unproved {
            writeln!(text, "  left as it was at line {}: {}", remark.line, remark.reason)?;
        }
        if explains {
            explain(function, source, &mut text)?;
        }
    }
    let of_regions = optimised.functions.iter().flat_map(|it| &it.regions).flat_map(|it| &it.rewrites);
    let used = of_regions.chain(optimised.functions.iter().flat_map(|it| &it.rewrites)).map(|it| it.rewrite);
    for rewrite in used.filter(|_| explains).sorted().dedup() {
        writeln!(text, "  {rewrite}: {}", rewrite.about())?;
    }
    Ok(text)
}

fn patch(source: &Source, new: &[u8]) -> Vec<u8> {
    let (mut patch, diff) = (Vec::new(), similar::TextDiff::configure().diff_lines(source.bytes(), new));
    // Writing to a vector cannot fail.
    _ = diff.unified_diff().context_radius(2).header(&source.name, &source.name).to_writer(&mut patch);
    patch
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let is_piped = output::Report::beside(args.output.as_deref()).is_displaced;
    anyhow::ensure!(!(is_piped && args.diff), "--diff and `-o -` would both write to standard output");
    let files = args.output.iter().chain([&args.file]).chain(args.model.files()).chain(&context.spec_files);
    output::keep_apart(args.html.as_deref(), files)?;
    let report = output::Report { is_displaced: is_piped || args.diff && context.format == Format::Text };
    report.or_unreadable(context.format, &args.file, opt(context, &args, |text| report.print(text)))
}

fn opt(context: &Context, args: &Args, say: impl Fn(String) -> anyhow::Result<()>) -> anyhow::Result<Status> {
    let (options, model, module) = (args.assumed.options(), args.model.model()?, context.module(&args.file)?);
    let profiled = args.model.profile()?.map(|it| it.apply(&model, &module, &context.reader())).transpose()?;
    let model = profiled.unwrap_or(model);
    crate::context::warn_of_stray_facts(&options, &module);
    let optimised = match optimise(&context.reader(), &module, &options, &model, &args.settings()) {
        Ok(optimised) => optimised,
        Err(Declined::Error(error)) => return Err(error.into()),
        Err(Declined::Unsafe(reports)) => {
            let (status, text) = refuse(context, &module.source, &reports);
            return say(text).map(|()| status);
        }
    };
    let (source, bytes) = (&module.source, optimised.proved.bytes());
    args.output.iter().try_for_each(|path| output::write_file(path, bytes))?;
    if let Some(path) = &args.html {
        let page = crate::page::Page::default();
        page.compare((&module, &model), (optimised.proved.module(), &optimised.model), &context.spec)?;
        page.write(path)?;
    }
    let assumed = optimised.proved.reports().iter().flat_map(|it| &it.assumptions).map(String::as_str);
    let assumptions = assumed.chain(options.granted()).unique().collect_vec();
    if context.format == Format::Json {
        let sum = |part: fn(&FunctionOutcome) -> f64| optimised.functions.iter().map(part).sum::<f64>();
        let diff = args.diff.then(|| String::from_utf8_lossy(&patch(source, bytes)).into_owned());
        say(output::json(&json!({
            "file": source.name, "verdict": Status::Safe, "changed": bytes != source.bytes(),
            "cycles_before": sum(|it| it.cycles_before), "cycles_after": sum(|it| it.cycles_after),
            "lower_bound": sum(|it| it.lower_bound), "functions": optimised.functions, "assumptions": assumptions,
            "diff": diff, "checked": optimised.is_checked,
        })))?;
        return Ok(Status::Safe);
    }
    if args.diff {
        output::write_file(Path::new("-"), &patch(source, bytes))?;
    }
    let result = args.output.as_ref().map_or("the result".into(), |path| path.display().to_string());
    let assumed = assumptions.iter().map(|it| format!("  assumed: {it}\n")).join("");
    let safe = if optimised.is_checked { " safe, and" } else { "" };
    say(describe(&optimised, source, args.explain)?
        + &format!("{result} is proved{safe} to do what the input does\n{assumed}"))?;
    Ok(Status::Safe)
}
