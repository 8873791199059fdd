//! `waitless hunt`.

use crate::context::{Context, Format, Status};
use crate::inputs::{Progress, Shard};
use crate::{output, render};
use anyhow::{Context as _, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use std::path::PathBuf;
use std::time::Instant;
use waitless_experiments::generate;
use waitless_experiments::hunt::{Hunt, Record};

/// Generates programs, has llc make them safe, and reduces and groups what it leaves unsafe
#[derive(clap::Args)]
#[command(after_help = "Examples:
  waitless hunt --llc llc-22 -o found --seconds 1800
  waitless hunt --llc build/bin/llc --mcpu gfx950 --seed 7 --rounds 20 -o found

A second run into the same directory goes on where the first stopped.")]
pub struct Args {
    /// The compiler, of release 22 or later
    #[arg(long, value_name = "PROGRAM")]
    llc: PathBuf,
    /// Where the tests and the record, hunt.json, go
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Decides which programs are tried
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// No round starts after this time
    #[arg(long, value_name = "N", default_value_t = 600)]
    seconds: u64,
    /// How many rounds of 200 programs there are, over all shards and runs
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    rounds: u64,
    /// Runs only the Kth of N parts of the rounds
    #[arg(long, value_name = "K/N", default_value = "1/1")]
    shard: Shard,
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let (start, path) = (Instant::now(), args.output.join("hunt.json"));
    let targets = generate::targets(&context.spec, &context.hint)?;
    let hunt = Hunt::new(&context.spec, super::reduce::compiler(&args.llc, Vec::new())?, args.seed, targets);
    let mut record = hunt.record();
    if let Ok(bytes) = std::fs::read(&path) {
        let stored: Record = serde_json::from_slice(&bytes).with_context(|| path.display().to_string())?;
        let is_same = (stored.format, &stored.setting) == (record.format, &record.setting);
        ensure!(is_same, "{} is of another hunt ({}); name another directory", path.display(), stored.setting);
        record = stored;
    }
    std::fs::create_dir_all(&args.output).with_context(|| format!("cannot create {}", args.output.display()))?;
    let mut left = args.shard.take((0..args.rounds).collect());
    left.retain(|number| !record.rounds.contains(number));
    let progress = Progress::new(left.len());
    for numbers in left.chunks(rayon::current_num_threads()).take_while(|_| start.elapsed().as_secs() < args.seconds) {
        let rounds: Vec<_> = numbers.par_iter().map(|&number| hunt.round(number, &record)).collect();
        for round in rounds {
            let mut round = round?;
            record.add(&mut round);
            round
                .tests
                .iter()
                .try_for_each(|(name, text)| output::write_file(&args.output.join(name), text.as_bytes()))?;
            output::write_file(&path, output::json(&record).as_bytes())?;
            progress.step(&render::count(record.groups.len(), "group"));
        }
    }
    drop(progress);
    let mut groups = record.groups.values();
    output::print(match context.format {
        Format::Json => groups.map(output::json).join(""),
        _ => {
            let lines = groups.by_ref().map(|it| {
                let (size, programs) =
                    (render::count(it.instructions, "instruction"), render::count(it.programs, "program"));
                format!(
                    "{}: {size}; {programs} on {}\n",
                    args.output.join(&it.test).display(),
                    it.targets.iter().join(", ")
                )
            });
            format!(
                "{}{} in {}\n",
                lines.format(""),
                render::count(record.groups.len(), "group"),
                render::count(record.programs, "program")
            )
        }
    })?;
    Ok(if record.groups.is_empty() { Status::Safe } else { Status::Violation })
}
