//! `waitless experiment`.

use crate::context::{Context, Status};
use crate::output;
use anyhow::Context as _;
use clap::ValueEnum;
use serde_json::to_value;
use std::path::PathBuf;
use waitless_experiments as experiments;

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// The checker against llc's wait and hazard passes, on a directory of LLVM's MIR tests
    LlvmTests,
    /// Faults caught in weakened kernels
    Mutation,
    /// validate on each kernel's MIR before and after each pass
    Pairs,
    /// validate on a directory of LLVM's merge and memory-model tests
    MergeTests,
    /// validate on pass outputs whose meaning has been changed
    Miscompiles,
    /// audit on a directory of IR, with each llc that is installed
    Audits,
    /// The models that `prove` has of LLVM's passes against llc, on random programs
    PassModels,
    /// fix against LLVM's own passes
    Repairs,
    /// What opt gains, and how far from optimal that is
    Optimality,
    /// What each rewrite contributes
    Ablation,
    /// opt on kernels whose counts have all been set to 0
    Recovery,
    /// opt against si-load-store-opt
    Merges,
    /// check against llvm-objdump, on a directory of code objects
    Speed,
    /// Which installed release of llc has which fault, on a directory of reproducers
    History,
    /// The verdicts on a directory of code, by rule and by cause
    Survey,
    /// Time and memory against the size of a function
    Scaling,
}

/// Runs an experiment, and writes its results as JSON, CSV and a plot
#[derive(clap::Args)]
#[command(after_help = "Example:
  waitless experiment mutation --input build/kernels -o results")]
pub struct Args {
    name: Name,
    /// The directory of its inputs
    #[arg(long, value_name = "DIR")]
    input: Option<PathBuf>,
    /// The directory for its results
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<Status> {
    let (spec, tools, program) = (&context.spec, &context.tools, std::env::current_exe()?);
    let input = || args.input.as_deref().context("this experiment needs --input");
    let results = match args.name {
        Name::LlvmTests => to_value(experiments::llvm_tests::run(input()?, spec, tools)?),
        Name::Mutation => to_value(experiments::mutation::run(input()?, spec)?),
        Name::Pairs => to_value(experiments::pairs::corpus(input()?, spec)?),
        Name::MergeTests => to_value(experiments::pairs::llvm_tests(input()?, spec, tools)?),
        Name::Miscompiles => to_value(experiments::miscompiles::run(input()?, spec)?),
        Name::Audits => to_value(experiments::audit_table::run(input()?, spec, tools)?),
        Name::PassModels => to_value(experiments::pass_models::run(spec, &context.hint, tools, 200, 1)?),
        Name::Repairs => to_value(experiments::repairs::run(input()?, spec, tools)?),
        Name::Optimality => to_value(experiments::optimality::run(input()?, spec, tools)?),
        Name::Ablation => to_value(experiments::ablation::run(input()?, spec)?),
        Name::Recovery => to_value(experiments::ablation::recovery(input()?, spec)?),
        Name::Merges => to_value(experiments::ablation::merges(input()?, spec, tools)?),
        Name::Speed => to_value(experiments::speed::objects(input()?, &program, tools)?),
        Name::History => to_value(experiments::history::run(input()?, spec, tools)?),
        Name::Survey => to_value(experiments::survey::run(input()?, spec, &context.hint)?),
        Name::Scaling => to_value(experiments::speed::scaling(&[5_000, 50_000, 500_000], &program, tools)?),
    }?;
    let name = args.name.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default();
    std::fs::create_dir_all(&args.output).with_context(|| args.output.display().to_string())?;
    let table = experiments::table::csv(&results)?;
    let plot = experiments::figures::plot(&name, &results)?.map(String::into_bytes);
    for (extension, bytes) in [("json", Some(serde_json::to_vec(&results)?)), ("csv", table), ("svg", plot)] {
        let (path, Some(bytes)) = (args.output.join(&name).with_extension(extension), bytes) else { continue };
        output::write_file(&path, &bytes)?;
        output::print(format!("{}\n", path.display()))?;
    }
    Ok(Status::Safe)
}
