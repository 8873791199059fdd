//! `waitless reduce`.

use crate::context::{Assumed, Context, Format, Only, Status};
use crate::{inputs, output, render};
use anyhow::{Context as _, bail};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use waitless_experiments::llc::Llc;
use waitless_experiments::reduce::{Fault, Reduced, Reducer};
use waitless_ir::Tools;

/// Shrinks a finding to a minimal lit test, and drafts a bug report
#[derive(clap::Args)]
#[command(after_help = "Examples:
  waitless reduce kernel.s -o small.s
  waitless reduce kernel.ll --llc llc-22 --mcpu gfx942 -o small.ll
  waitless reduce before.mir --llc llc-22 --mcpu gfx900 --only wait-states -o small.mir -- -run-pass=post-RA-hazard-rec")]
pub struct Args {
    /// Assembly, MIR or LLVM IR; - is standard input
    file: PathBuf,
    /// Where the test goes
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The fault is in what this compiler makes of the file
    #[arg(long, value_name = "PROGRAM")]
    llc: Option<PathBuf>,
    /// The rule whose breach must stay [default: the first that is broken]
    #[arg(long)]
    rule: Option<String>,
    /// Keeps the first needless wait, instead of a breach
    #[arg(long, conflicts_with_all = ["llc", "rule"])]
    needless: bool,
    #[command(flatten)]
    only: Only,
    #[command(flatten)]
    assumed: Assumed,
    #[arg(last = true, value_name = "LLC FLAGS", requires = "llc")]
    flags: Vec<String>,
}

/// The compiler that the user names. A run that takes a minute counts as a hang.
pub fn compiler(program: &Path, flags: Vec<String>) -> anyhow::Result<Llc> {
    Ok(Llc { program: Tools::locate(program)?, flags, limit: Duration::from_secs(60) })
}

fn draft(reduced: &Reduced, llc: Option<&Llc>, path: &Path, tools: &Tools) -> anyhow::Result<String> {
    let printed = llc.map(|llc| tools.run(Command::new(&llc.program).arg("--version"))).transpose()?.flatten();
    let printed = printed.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default();
    let version =
        printed.lines().find(|line| line.contains("version")).map_or(String::new(), |it| format!("; {}", it.trim()));
    let indented = |text: &str| text.lines().map(|line| format!("    {line}\n")).collect::<String>();
    let (title, details) = match &reduced.sighting {
        Some(it) => (
            format!("{}: {}", it.target, it.finding.message),
            format!(
                "- Rule: {} ({})\n- Source of the rule: {}\n\nWitness:\n\n{}",
                it.finding.rule,
                it.family,
                it.finding.source,
                indented(&render::finding(&it.module.source, &it.finding, render::violation())),
            ),
        ),
        None => ("A wait is stronger than it needs to be".to_owned(), String::new()),
    };
    Ok(format!(
        "# {title}\n\n- Versions: waitless {}{version}\n- Command: `{}`\n{details}\nTest ({}), found by analysis and not run on a GPU:\n\n{}",
        env!("CARGO_PKG_VERSION"),
        reduced.command.replace("%s", &path.display().to_string()),
        render::count(reduced.instructions, "instruction"),
        indented(&reduced.test),
    ))
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let (name, mut reader, mut options) = (args.file.display().to_string(), context.reader(), args.assumed.options());
    args.only.select(&mut options);
    options.certify = false;
    let Ok(text) = String::from_utf8(inputs::read(&args.file)?) else {
        bail!("{name}: only text can be reduced; disassemble a code object or bitcode first")
    };
    let is_ir = text.lines().any(|line| line.starts_with("define "));
    let mut llc = args.llc.as_deref().map(|program| compiler(program, args.flags)).transpose()?;
    match &mut llc {
        Some(llc) => {
            llc.flags.extend(
                (llc.flag("mtriple").is_none() && !text.contains("target triple"))
                    .then(|| "-mtriple=amdgcn".to_owned()),
            );
            reader.hint = llc.aim(&reader.hint)?;
        }
        // The line that names the target may be dropped.
        None => reader.hint = reader.text(&name, text.clone().into())?.functions[0].target.hint().over(&reader.hint),
    }
    let fault = llc.as_ref().map_or(if args.needless { Fault::Needless } else { Fault::Breach }, Fault::Compiled);
    let reducer = Reducer { reader, fault, rule: args.rule, options };
    let reduced = if is_ir { reducer.reduce_ir(&text, &std::env::current_exe()?) } else { reducer.reduce(&text) };
    let reduced = reduced.with_context(|| name.clone())?;
    output::write_file(&args.output, reduced.test.as_bytes())?;
    let report = draft(&reduced, llc.as_ref(), &args.output, &context.tools)?;
    output::print(match context.format {
        Format::Json => output::json(&json!({
            "file": name, "test": args.output, "instructions": reduced.instructions,
            "finding": reduced.sighting.as_ref().map(|it| &it.finding), "report": anstream::adapter::strip_str(&report).to_string(),
        })),
        _ => report,
    })?;
    Ok(Status::Safe)
}
