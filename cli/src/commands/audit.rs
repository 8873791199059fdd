//! `waitless audit`.

use super::validate::{Listing, describe};
use crate::batch::{self, Printout};
use crate::compiler::Timeout;
use crate::context::{Assumed, Context};
use crate::folder::Folder;
use crate::output::{self, Format};
use crate::render;
use crate::status::Status;
use itertools::Itertools;
use serde::Serialize;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use waitless_experiments::llvm::llc::{Failure, Llc};
use waitless_experiments::tools::audit::{Audit, Blame, audit};
use waitless_verify::{Report, Verdict};

/// Runs llc, validates its passes, checks the final code, and names the guilty pass
#[derive(clap::Args)]
#[command(after_help = "Examples:
  waitless audit kernel.ll --mcpu gfx942
  waitless audit kernel.bc --llc build/bin/llc --keep stages -- -O3 -amdgpu-sroa=0")]
pub struct Args {
    /// LLVM IR, bitcode or MIR
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The llc to audit [default: the newest that is found]
    #[arg(long, value_name = "PROGRAM")]
    llc: Option<PathBuf>,
    /// A flag for llc; all words after -- are such flags too
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    llc_flag: Vec<String>,
    #[command(flatten)]
    timeout: Timeout,
    /// Writes the MIR and the assembly that the lines refer to into this directory
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    #[command(flatten)]
    assumed: Assumed,
    #[arg(last = true, value_name = "LLC FLAGS")]
    flags: Vec<String>,
}

#[derive(Serialize)]
struct PassResult<'a> {
    name: &'static str,
    verdict: Verdict,
    #[serde(flatten)]
    listing: Listing<'a>,
}

#[derive(Serialize)]
struct FinalResult<'a> {
    name: &'a str,
    functions: &'a [Report],
}

#[derive(Serialize)]
struct FileResult<'a> {
    file: String,
    verdict: Status,
    guilty: Option<&'a str>,
    blames: &'a [Blame],
    passes: Vec<PassResult<'a>>,
    final_verdict: Option<Verdict>,
    final_code: Vec<FinalResult<'a>>,
    llc_failure: Option<&'a Failure>,
    compile_seconds: f64,
    seconds_outside_llc: f64,
    errors: &'a [String],
}

fn json(path: &Path, audit: &Audit, verdict: Status, errors: &[String]) -> String {
    let passes = audit.passes.iter().map(|it| PassResult {
        name: it.pass.name(),
        verdict: it.verdict(),
        listing: Listing::new(&it.functions, None),
    });
    let finals = audit.finals.iter().map(|it| FinalResult { name: &it.module.source.name, functions: &it.functions });
    output::json(&FileResult {
        file: path.display().to_string(),
        verdict,
        guilty: audit.guilty(),
        blames: &audit.blames,
        passes: passes.collect(),
        final_verdict: audit.final_verdict(),
        final_code: finals.collect(),
        llc_failure: audit.failure.as_ref(),
        compile_seconds: audit.compile.as_secs_f64(),
        seconds_outside_llc: audit.outside_llc.as_secs_f64(),
        errors,
    })
}

fn text(path: &Path, audit: &Audit) -> String {
    let mut text = String::new();
    for pass in &audit.passes {
        text.extend(pass.functions.iter().map(|it| describe(it, pass.modules.each_ref().map(|it| &it.source))));
    }
    for code in &audit.finals {
        text.extend(code.functions.iter().map(|it| render::report(&code.module, it)));
    }
    _ = writeln!(text, "{}: {}", path.display(), audit.verdict());
    let passes = audit.passes.iter().map(|it| (it.pass.name(), it.verdict()));
    for (name, verdict) in passes.chain(audit.final_verdict().map(|it| ("final code", it))) {
        _ = writeln!(text, "  {name:<26}{verdict}");
    }
    for Blame { pass, rule, function } in &audit.blames {
        let pass = pass.as_deref().unwrap_or("the input, as no pass owes this");
        _ = writeln!(text, "  guilty: {pass} ({rule}, in {function})");
    }
    if let Some(failure) = &audit.failure {
        _ = writeln!(text, "  {failure} (flags: {})", failure.flags.join(" "));
    }
    let of_passes = audit.passes.iter().flat_map(|it| &it.functions).flat_map(|it| &it.assumptions);
    let of_finals = audit.finals.iter().flat_map(|it| &it.functions).flat_map(|it| &it.assumptions);
    for assumption in of_passes.chain(of_finals).unique() {
        _ = writeln!(text, "  assumed: {assumption}");
    }
    text
}

/// What the kept files of an input start with. Of inputs with the same name, each but the first gets its number.
fn stem(files: &[PathBuf], at: usize) -> String {
    let stem = files[at].file_stem().unwrap_or_default().to_string_lossy();
    if files[..at].iter().all(|other| other.file_stem() != files[at].file_stem()) {
        return stem.into_owned();
    }
    let stem = format!("{stem}.input-{}", at + 1);
    output::warn(format_args!("the files of {} are kept as {stem}.*", files[at].display()));
    stem
}

fn keep(stem: &str, audit: &Audit, directory: &Path) -> anyhow::Result<()> {
    let passes = audit.passes.iter().flat_map(|it| {
        ["before", "after"].map(|side| format!("{}.{side}.mir", it.pass.name())).into_iter().zip(&it.modules)
    });
    let finals = ["s", "final.mir"].map(str::to_owned).into_iter().zip(audit.finals.iter().map(|it| &it.module));
    let files = passes.chain(finals).map(|(ending, module)| (format!("{stem}.{ending}").into(), module.source.bytes()));
    // Assembly may be anyone's, but not if the MIR of an audit stands beside it.
    let is_mir = |bytes: &[u8]| bytes.starts_with(b"--- |");
    let is_earlier = |_: &Path, bytes: &[u8]| {
        is_mir(bytes)
            || String::from_utf8_lossy(bytes).contains("\n.Lfunc_end0:")
                && std::fs::read(directory.join(format!("{stem}.final.mir"))).is_ok_and(|it| is_mir(&it))
    };
    Folder { path: directory, is_earlier: &is_earlier }.write(&files.collect(), &BTreeSet::new())
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let program = args.llc.clone().map_or_else(|| context.tools.find("llc"), Ok)?;
    let llc = Llc { program, flags: [&args.llc_flag[..], &args.flags].concat(), limit: args.timeout.limit() };
    let options = args.assumed.options();
    batch::for_each(args.files.iter().enumerate().collect(), |(at, path), progress| {
        progress.add(1);
        progress.step(&path.display().to_string());
        let (audit, mut errors) = match audit(path, &llc, &context.reader(), &options) {
            Ok(audit) => (audit, Vec::new()),
            Err(error) => (Audit::default(), vec![error.to_string()]),
        };
        let kept = args.keep.iter().try_for_each(|directory| keep(&stem(&args.files, at), &audit, directory));
        errors.extend(kept.err().map(|it| format!("{it:#}")));
        let status = if errors.is_empty() { audit.verdict().into() } else { Status::Unreadable };
        let text = match context.format {
            Format::Json => json(path, &audit, status, &errors),
            Format::Text if errors.is_empty() => text(path, &audit),
            Format::Text => String::new(),
        };
        Printout { status, text, errors }
    })
}
