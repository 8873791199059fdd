//! `waitless fix`.

use crate::context::{Assumed, Context, Format, Only, Status};
use crate::{output, render};
use itertools::Itertools;
use serde_json::json;
use std::path::{Path, PathBuf};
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
    #[command(flatten)]
    only: Only,
    #[command(flatten)]
    assumed: Assumed,
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let mut options = args.assumed.options();
    args.only.select(&mut options);
    let module = context.module(&args.file)?;
    crate::context::warn_of_stray_facts(&options, &module);
    let file = &module.source.name;
    let proved = match Proved::repaired(&context.reader(), &module, &options) {
        Ok(proved) => proved,
        Err(Refusal::Unsafe(report)) => {
            output::print(match context.format {
                Format::Json => output::json(
                    &json!({ "file": file, "verdict": report.verdict, "findings": report.findings, "unknowns": report.unknowns }),
                ),
                _ => {
                    render::report(&module.source, &report)
                        + &format!("{file}: {}: no repair is known for this; nothing is written\n", report.verdict)
                }
            })?;
            return Ok(report.verdict.into());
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
            let warned = if warnings.is_empty() {
                String::new()
            } else {
                format!(", with {}", render::count(warnings.len(), "warning"))
            };
            let assumed = assumptions.iter().map(|it| format!("  assumed: {it}\n")).join("");
            let unchecked = render::unchecked(&options.families);
            format!("{file}: {change}; {} is safe{warned}\n{unchecked}{assumed}", args.output.display())
        }
    };
    // Standard output is taken if the code goes there.
    if args.output == Path::new("-") {
        eprint!("{text}")
    } else {
        output::print(text)?
    }
    Ok(Status::Safe)
}
