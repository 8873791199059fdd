//! `waitless fix`.

use crate::context::{Assumed, Context, Only};
use crate::output::{self, Format, Report};
use crate::render;
use crate::status::Status;
use itertools::Itertools;
use serde_json::json;
use std::path::PathBuf;
use waitless_verify::{Proved, Refusal};

/// Adds the cheapest waits, nops and cache operations that make the code safe
#[derive(clap::Args)]
#[command(after_help = "Examples:
  waitless fix kernel.s -o fixed.s
  waitless fix --mcpu gfx1100 before-memory-legalizer.mir -o lowered.mir")]
pub struct Args {
    /// Assembly or MIR; - is standard input
    file: PathBuf,
    /// Where the result goes, once it is proved; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Mends only violations, and leaves warnings as they are
    #[arg(long)]
    keep_warnings: bool,
    #[command(flatten)]
    only: Only,
    #[command(flatten)]
    assumed: Assumed,
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let report = Report::beside(Some(&args.output));
    report.or_unreadable(context.format, &args.file, fix(context, &args, report))
}

fn fix(context: &Context, args: &Args, report: Report) -> anyhow::Result<Status> {
    let mut options = args.assumed.options();
    args.only.select(&mut options);
    options.keep_warnings = args.keep_warnings;
    let module = context.module(&args.file)?;
    crate::context::warn_of_stray_facts(&options, &module);
    let file = &module.source.name;
    let proved = match Proved::repaired(&context.reader(), &module, &options) {
        Ok(proved) => proved,
        Err(Refusal::Unsafe(left)) => {
            report.print(match context.format {
                Format::Json => output::json(
                    &json!({ "file": file, "verdict": left.verdict, "findings": left.findings, "unknowns": left.unknowns }),
                ),
                _ => {
                    render::report(&module.source, &left)
                        + &format!("{file}: {}: no repair is known for this; nothing is written\n", left.verdict)
                }
            })?;
            return Ok(left.verdict.into());
        }
        Err(refusal) => return Err(refusal.into()),
    };
    output::write_file(&args.output, proved.bytes())?;
    let (before, after, changed) =
        (module.instructions, proved.module().instructions, proved.bytes() != module.source.bytes());
    let assumptions = proved.reports().iter().flat_map(|it| &it.assumptions).unique().collect_vec();
    let warnings = proved.reports().iter().flat_map(|it| &it.warnings).collect_vec();
    let text = match context.format {
        Format::Json => output::json(&json!({
            "file": file, "verdict": Status::Safe, "changed": changed, "instructions_before": before,
            "instructions_after": after, "warnings": warnings, "assumptions": assumptions, "checked": options.families,
        })),
        _ => {
            let change = if changed {
                format!("repaired, {before} instructions before and {after} after")
            } else {
                "nothing to repair".into()
            };
            let warned = (!warnings.is_empty()).then(|| format!(", with {}", render::count(warnings.len(), "warning")));
            let assumed = assumptions.iter().map(|it| format!("  assumed: {it}\n")).join("");
            let (warned, unchecked) = (warned.unwrap_or_default(), render::unchecked(&options.families));
            format!("{file}: {change}; {} is safe{warned}\n{unchecked}{assumed}", args.output.display())
        }
    };
    report.print(text)?;
    Ok(Status::Safe)
}
