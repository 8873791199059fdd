//! `waitless hunt`.

mod store;

use crate::batch::Progress;
use crate::compiler::{Timeout, is_stuck, version};
use crate::context::Context;
use crate::folder::digest;
use crate::inputs::{self, Shard};
use crate::output::{self, Format};
use crate::render;
use crate::status::Status;
use anyhow::{bail, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;
use store::Store;
use waitless_experiments::llvm::llc::Llc;
use waitless_experiments::tools::generate;
use waitless_experiments::tools::hunt::{Hunt, Record};
use waitless_ir::{Target, TargetHint};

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

/// What the rounds depend on beyond their setting: two compilers can state the same version.
fn digests(context: &Context, llc: &Llc) -> anyhow::Result<BTreeMap<String, String>> {
    let mut spec = output::json(&context.spec.list_rules(None)?).into_bytes();
    for path in &context.spec_files {
        spec.extend(inputs::read(path)?);
    }
    let contents = [("spec", spec), ("compiler", inputs::read(&llc.program)?)];
    Ok(contents.map(|(name, bytes)| (name.to_owned(), format!("{:016x}", digest(&bytes)))).into())
}

/// The targets of a hunt. One that goes on keeps its processors, though another release may choose others.
fn targets(context: &Context, stored: Option<&Record>) -> waitless_ir::Result<Vec<Target>> {
    let kept = stored.map(Record::processors).filter(|all| all.len() > 1 && context.hint.processor().is_none());
    match kept {
        Some(kept) => kept.into_iter().map(|it| context.hint.over(&TargetHint::of(it)).target()).collect(),
        None => generate::targets(&context.spec, &context.hint),
    }
}

fn ensure_same_hunt(stored: &Record, record: &Record, directory: &Path) -> anyhow::Result<()> {
    match stored.difference(record) {
        Some(difference) => bail!("{} is of another hunt ({difference}); name another", directory.display()),
        None => Ok(()),
    }
}

fn merge(args: &Args) -> anyhow::Result<Record> {
    let record = Record::merged(args.merge.iter().map(|it| store::load(it)).try_collect()?)?;
    let (mut store, stored) = Store::open(&args.output)?;
    if let Some(stored) = stored {
        ensure_same_hunt(&stored, &record, &args.output)?;
        ensure!(record.covers(&stored), "{} has rounds that the shards lack; name another", args.output.display());
    }
    store.write(&record).map(|()| record)
}

fn hunt(context: &Context, args: &Args, llc: Llc) -> anyhow::Result<Record> {
    let (start, version, digests) = (Instant::now(), version(&llc)?, digests(context, &llc)?);
    let (mut store, stored) = Store::open(&args.output)?;
    let hunt = Hunt::new(&context.spec, llc, args.seed, args.needless, targets(context, stored.as_ref())?)?;
    let mut record = Record { digests, ..hunt.record(&version) };
    if let Some(stored) = stored {
        ensure_same_hunt(&stored, &record, &args.output)?;
        if stored.digests.is_empty() {
            let name = args.output.display();
            output::warn(format_args!(
                "{name} does not say which spec and build of llc it is of; it goes on with these"
            ));
        }
        record = Record { digests: record.digests, ..stored };
    }
    ensure!(args.shard.count as u64 <= hunt.lanes(), "this hunt has at most {} shards; add seeds", hunt.lanes());
    let lanes = (args.shard.index as u64 - 1..hunt.lanes()).step_by(args.shard.count).collect_vec();
    let left = |lane: &u64| args.rounds.saturating_sub(hunt.next(*lane, &record)).div_ceil(hunt.lanes());
    let (progress, earlier) = (Progress::new(lanes.iter().map(left).sum::<u64>() as usize), record.seconds);
    store.write(&record)?;
    while start.elapsed().as_secs() < args.seconds {
        let next = lanes.iter().map(|&lane| (hunt.next(lane, &record), lane)).filter(|&(round, _)| round < args.rounds);
        let next = next.k_smallest(rayon::current_num_threads()).collect_vec();
        if next.is_empty() {
            break;
        }
        for round in next.par_iter().map(|&(_, lane)| hunt.round(lane, &record)).collect::<Vec<_>>() {
            let mut round = round?;
            record.seconds = earlier + start.elapsed().as_secs();
            round.groups.values_mut().for_each(|group| group.seconds = record.seconds);
            record.add(round);
            store.write(&record)?;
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
    let unjudged = |(why, &count)| format!("not judged: {}, as {why}\n", render::count(count, "program"));
    let refused = record.refused.iter().map(unjudged);
    let programs = render::count(record.programs.values().sum(), "program");
    format!("{}{} in {programs}\n", groups.chain(refused).format(""), render::count(record.groups.len(), "group"))
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let record = match args.llc.as_deref().map(|program| args.timeout.compiler(program, Vec::new())).transpose()? {
        Some(llc) if is_stuck(&llc)? => return Ok(Status::Unknown),
        Some(llc) => hunt(context, &args, llc)?,
        None => merge(&args)?,
    };
    output::print(match context.format {
        Format::Json => record.groups.values().map(output::json).join(""),
        _ => text(&record, &args.output),
    })?;
    Ok(if record.groups.is_empty() { Status::Safe } else { Status::Violation })
}
