//! `waitless hunt`.

use crate::compiler::{Timeout, is_stuck, version};
use crate::context::{Context, Format, Status};
use crate::inputs::{self, Progress, Shard};
use crate::{output, render};
use anyhow::{Context as _, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;
use waitless_experiments::generate;
use waitless_experiments::hunt::{FORMAT, Hunt, Record};
use waitless_experiments::llc::Llc;

const RECORD: &str = "record.json";

/// Generates MIR and IR, checks and validates what llc makes of them, and reduces and groups what fails
#[derive(clap::Args)]
#[command(after_help = "Examples:
  waitless hunt --llc llc-22 -o found --seconds 1800
  waitless hunt --llc build/bin/llc --mcpu gfx950 --seed 7 --rounds 20 -o found
  waitless hunt --llc llc-22 --shard 1/8 -o shards/1
  waitless hunt --merge shards/* -o found

A second run into the same directory goes on where the first stopped.")]
pub struct Args {
    /// The compiler, of release 22 or later
    #[arg(long, value_name = "PROGRAM", required_unless_present = "merge")]
    llc: Option<PathBuf>,
    /// Where the tests, their summary and the record go
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Decides which programs are tried
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// No round starts after this time
    #[arg(long, value_name = "N", default_value_t = 600)]
    seconds: u64,
    /// How many rounds of up to 200 programs there are, over all shards and runs
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    rounds: u64,
    /// Looks for what the hazard passes add and the spec does not ask for: their waste, or a gap in the spec
    #[arg(long)]
    needless: bool,
    #[command(flatten)]
    timeout: Timeout,
    /// Runs only the Kth of N parts of the rounds
    #[arg(long, value_name = "K/N", default_value = "1/1")]
    shard: Shard,
    /// Makes the directory of one run from those of its shards
    #[arg(long, value_name = "DIR", num_args = 1.., conflicts_with_all = ["llc", "seed", "seconds", "rounds", "shard", "needless"])]
    merge: Vec<PathBuf>,
}

fn load(directory: &Path) -> anyhow::Result<Record> {
    let path = directory.join(RECORD);
    let record = serde_json::from_slice::<Record>(&inputs::read(&path)?);
    let record = record.with_context(|| format!("{} is no record of a hunt", path.display()))?;
    ensure!(record.format == FORMAT, "{} has format {}, not {FORMAT}", path.display(), record.format);
    let is_name = |name: &String| Path::new(name).file_name().is_some_and(|it| it == name.as_str());
    ensure!(record.tests.keys().all(is_name), "{} names a test outside its directory", path.display());
    Ok(record)
}

/// Writes the record, which holds all there is, and then the files that follow from it and are not in `written`.
fn store(record: &Record, directory: &Path, written: &mut BTreeMap<String, String>) -> anyhow::Result<()> {
    std::fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))?;
    output::write_file(&directory.join(RECORD), output::json(record).as_bytes())?;
    for (name, text) in &record.tests {
        if written.insert(name.clone(), text.clone()).as_ref() != Some(text) {
            output::write_file(&directory.join(name), text.as_bytes())?;
        }
    }
    output::write_file(&directory.join("hunt.json"), output::json(&record.summary()).as_bytes())
}

fn hunt(context: &Context, args: &Args, llc: Llc) -> anyhow::Result<Record> {
    let (start, version) = (Instant::now(), version(&llc)?);
    let hunt =
        Hunt::new(&context.spec, llc, args.seed, args.needless, generate::targets(&context.spec, &context.hint)?)?;
    let (mut record, mut written) = (hunt.record(&version), BTreeMap::new());
    if args.output.join(RECORD).exists() {
        let (stored, name) = (load(&args.output)?, args.output.display());
        ensure!(stored.setting == record.setting, "{name} is of another hunt ({}); name another", stored.setting);
        record = stored;
    }
    ensure!(args.shard.count as u64 <= hunt.lanes(), "this hunt has at most {} shards; add seeds", hunt.lanes());
    let lanes = (args.shard.index as u64 - 1..hunt.lanes()).step_by(args.shard.count).collect_vec();
    let left = |lane: &u64| args.rounds.saturating_sub(hunt.next(*lane, &record)).div_ceil(hunt.lanes());
    let (progress, earlier) = (Progress::new(lanes.iter().map(left).sum::<u64>() as usize), record.seconds);
    store(&record, &args.output, &mut written)?;
    while start.elapsed().as_secs() < args.seconds {
        let next = lanes.iter().map(|&lane| (hunt.next(lane, &record), lane)).filter(|it| it.0 < args.rounds);
        let next = next.k_smallest(rayon::current_num_threads()).collect_vec();
        if next.is_empty() {
            break;
        }
        for round in next.par_iter().map(|it| hunt.round(it.1, &record)).collect::<Vec<_>>() {
            let mut round = round?;
            record.seconds = earlier + start.elapsed().as_secs();
            round.groups.values_mut().for_each(|group| group.seconds = record.seconds);
            record.add(round);
            store(&record, &args.output, &mut written)?;
            progress.step(&render::count(record.groups.len(), "group"));
        }
    }
    Ok(record)
}

fn text(record: &Record, directory: &Path) -> String {
    let groups = record.groups.values().map(|it| {
        let (size, programs) = (render::count(it.instructions, "instruction"), render::count(it.programs, "program"));
        format!("{}: {size}; {programs} on {}\n", directory.join(&it.test).display(), it.targets.iter().join(", "))
    });
    let refused = record
        .refused
        .iter()
        .map(|(why, &count)| format!("not judged: {}, as {why}\n", render::count(count, "program")));
    let programs = render::count(record.programs.values().sum(), "program");
    format!("{}{} in {programs}\n", groups.chain(refused).format(""), render::count(record.groups.len(), "group"))
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let record = match args.llc.as_deref().map(|program| args.timeout.compiler(program, Vec::new())).transpose()? {
        Some(llc) if is_stuck(&llc)? => return Ok(Status::Unknown),
        Some(llc) => hunt(context, &args, llc)?,
        None => {
            let record = Record::merged(args.merge.iter().map(|it| load(it)).try_collect()?)?;
            store(&record, &args.output, &mut BTreeMap::new())?;
            record
        }
    };
    output::print(match context.format {
        Format::Json => record.groups.values().map(output::json).join(""),
        _ => text(&record, &args.output),
    })?;
    Ok(if record.groups.is_empty() { Status::Safe } else { Status::Violation })
}
